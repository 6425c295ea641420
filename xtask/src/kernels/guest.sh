# shellcheck shell=bash
# The start of every guest's script, which root runs. /job holds what the host has sent.
cd /job || exit
failed=0

# play NAME ABI BARRED: makes this guest that kind of host.
play() {
    echo "== $1: Linux $(uname -r), after $(cut -d. -f1 /proc/uptime) s"
    rm -f /etc/ld.so.preload
    if [ -e "abi$2.so" ]; then
        cp "abi$2.so" /usr/lib && echo "/usr/lib/abi$2.so" >/etc/ld.so.preload
    fi
    echo $((!$3)) >/proc/sys/kernel/unprivileged_userns_clone
}

# login COMMAND...: as an ordinary user with a systemd session, a user bus and delegated controllers.
login() {
    runuser --login tester --command "$(export -p | grep ' SBX_'); cd /job; exec ${*@Q}" </dev/null
}

check() { "$@" </dev/null || failed=1; }

# Test programs know sbx by the path at which it was built.
mkdir -p "${SBX_BUILT%/*}" && touch "$SBX_BUILT" && mount --bind sbx "$SBX_BUILT"
ln -s "$SBX_BUILT" /usr/local/bin/sbx
chmod a+x /root
if [ -d rust ]; then ln -s /job/rust/bin/* /usr/local/bin; fi
# One user manager serves every login.
mkdir -p /var/lib/systemd/linger && loginctl enable-linger tester
