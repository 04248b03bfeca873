// Serves npm's chdb, the embedded build of a current ClickHouse, over as much of the HTTP interface as
// kvmstat uses. Arguments: the package's folder, a data folder, an address and a port.
const fs = require("fs");
const http = require("http");

const [chdb, folder, host, port] = process.argv.slice(2);
const session = new (require(chdb).Session)(`${folder}/chdb`);
const NOT_SETTINGS = ["query", "database", "wait_end_of_query", "buffer_size", "decompress"];
const FRAME_HEADER_BYTES = 25;

async function answer(parameters, body) {
	const settings = [...parameters].filter(([name]) => !NOT_SETTINGS.includes(name));
	let sql = body.toString();

	if (settings.length)
		session.query(`SET ${settings.map(([name, value]) => `${name} = '${value}'`)}`);
	session.query(`USE \`${parameters.get("database") ?? "default"}\``);
	if (parameters.has("query")) {
		// kvmstat sends one frame, and does not compress it.
		fs.writeFileSync(`${folder}/rows`, body.subarray(parameters.has("decompress") ? FRAME_HEADER_BYTES : 0));
		sql = parameters.get("query").replace(" FORMAT ", ` FROM INFILE '${folder}/rows' FORMAT `);
	}
	const format = sql.endsWith(" FORMAT RowBinary") ? "RowBinary" : "TabSeparated";
	return (await session.queryAsync(sql, { format })).bytes();
}

// One at a time: the session has one current database.
let queue = Promise.resolve();

http.createServer((request, response) => {
	const chunks = [];

	request.on("data", chunk => chunks.push(chunk));
	request.on("end", () => {
		queue = queue
			.then(() => answer(new URL(request.url, "http://host").searchParams, Buffer.concat(chunks)))
			.then(rows => response.end(rows), error => response.writeHead(500).end(error.message.replace(/^.*?(?=Code: )/, "")));
	});
}).listen(Number(port), host);
