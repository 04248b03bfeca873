Name: %{program}
Version: %{kvmstat_version}
Release: 1
%if "%{program}" == "kvmstat-agent"
Summary: Measures the VM exit latency of a KVM host
%else
Summary: Fleet-wide reports and alerts on KVM exit latency
%endif
License: MIT, and those in /opt/%{program}/licenses
# The libraries in it are its own: it neither needs nor offers any.
AutoReqProv: no

%define __os_install_post %{nil}
%define _build_id_links none
# What every supported rpm can unpack.
%define _binary_payload w6.gzdio

%description
kvmstat-agent times every VM exit inside the kernel, and kvmstat-agg stores,
reports and alerts on what the agents send. This build brings its own libraries.

%install
mkdir -p %{buildroot}/etc/kvmstat
tar -xf %{tarball} -C %{buildroot}
mv %{buildroot}/usr/share/doc/%{program}/%{settings} %{buildroot}/etc/kvmstat/

%post
if command -v systemd-sysusers >/dev/null; then systemd-sysusers %{program}.conf; fi
if [ -d /run/systemd/system ]; then systemctl daemon-reload && systemctl try-restart %{program}; fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then systemctl disable --now %{program}; fi

%files
%dir /etc/kvmstat
%config(noreplace) /etc/kvmstat/%{settings}
/opt/%{program}
/usr/bin/%{program}
/usr/lib/systemd/system/%{program}*.service
/usr/lib/sysusers.d/%{program}.conf
/usr/share/bash-completion/completions/%{program}
/usr/share/zsh/site-functions/_%{program}
%if "%{program}" == "kvmstat-agg"
/usr/share/kvmstat
%endif
%doc /usr/share/doc/%{program}
%doc /usr/share/man/man1/%{program}.1.gz
