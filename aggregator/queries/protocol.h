/* protocol.h: what the HTTP server and `--server URL` agree on, beyond the options' names. */
#pragma once

#define API_PREFIX "/api/v1/"
#define API_MAX_ANSWER_BYTES (64 << 20)
/* A report as proto/report.proto has it. */
#define API_PACKED_REPORT "report.pb"

/* In an answer: the status that the command would exit with. */
#define HEADER_EXIT_STATUS "Kvmstat-Exit-Status"
/* In an answer: what the command would print on standard error, as a JSON string. */
#define HEADER_NOTE "Kvmstat-Note"
/* In a request: "3600 CET", the zone that tables print times in. */
#define HEADER_ZONE "Kvmstat-Zone"
