Name: kvmstat-agent
Version: %{kvmstat_version}
Release: 1
Summary: Measures the VM exit latency of a KVM host
License: MIT, and those in /opt/kvmstat-agent/licenses
# The libraries in it are its own: it neither needs nor offers any.
AutoReqProv: no

%define __os_install_post %{nil}
%define _build_id_links none
# What every supported rpm can unpack.
%define _binary_payload w6.gzdio

%description
The agent times every VM exit inside the kernel and sends a summary every few
seconds to kvmstat-agg. This build brings its own libraries.

%install
mkdir -p %{buildroot}/etc/kvmstat
tar -xf %{tarball} -C %{buildroot}
mv %{buildroot}/usr/share/doc/kvmstat-agent/agent.conf %{buildroot}/etc/kvmstat/

%post
if command -v systemd-sysusers >/dev/null; then systemd-sysusers kvmstat-agent.conf; fi
if [ -d /run/systemd/system ]; then systemctl daemon-reload && systemctl try-restart kvmstat-agent; fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then systemctl disable --now kvmstat-agent; fi

%files
%dir /etc/kvmstat
%config(noreplace) /etc/kvmstat/agent.conf
/opt/kvmstat-agent
/usr/bin/kvmstat-agent
/usr/lib/systemd/system/kvmstat-agent.service
/usr/lib/systemd/system/kvmstat-agent-labels.service
/usr/lib/sysusers.d/kvmstat-agent.conf
/usr/share/bash-completion/completions/kvmstat-agent
/usr/share/zsh/site-functions/_kvmstat-agent
%doc /usr/share/doc/kvmstat-agent
%doc /usr/share/man/man1/kvmstat-agent.1.gz
