# shellcheck shell=bash
# The start of every guest's script, which root runs. /job holds what the host has sent.
cd /job || exit
failed=0

# play NAME ABI BARRED: makes this guest that kind of host.
play() {
    echo "== $1: Linux $(uname -r), after $(cut -d. -f1 /proc/uptime) s"
    rm -f /etc/ld.so.preload
    if [ -e "abi$2.so" ]; then
        # A second copy over the first would crash the daemons that have it loaded.
        cp --update=none "abi$2.so" /usr/lib && echo "/usr/lib/abi$2.so" >/etc/ld.so.preload
    fi
    echo $((!$3)) >/proc/sys/kernel/unprivileged_userns_clone
}

exports() { export -p | grep '^declare -x SBX_TEST_'; }

# login COMMAND...: as an ordinary user with a systemd session, a user bus and delegated controllers.
login() {
    runuser --login tester --command "$(exports); cd /job; exec ${*@Q}" </dev/null
}

# As a login on a system that lacks dbus-user-session.
login_without_bus() {
    login systemctl --user stop dbus.service dbus.socket && rm -f /run/user/*/bus || return
    login env -u DBUS_SESSION_BUS_ADDRESS "$@"
    local status=$?
    login systemctl --user start dbus.socket && return "$status"
}

# As an ordinary user who has no session, and no control group of their own.
service() {
    systemd-run --quiet --pipe --wait --uid tester --same-dir bash -c "$(exports); exec ${*@Q}"
}

check() {
    echo "-- $*" | cut -c -100
    "$@" </dev/null || failed=1
}

# Test programs know sbx by the path at which it was built.
mkdir -p "${SBX_BUILT%/*}" && touch "$SBX_BUILT" && mount --bind sbx "$SBX_BUILT"
ln -s "$SBX_BUILT" /usr/local/bin/sbx
chmod a+x /root
# As on Ubuntu.
echo 1 >/proc/sys/kernel/yama/ptrace_scope || exit
# As udev would.
modprobe fuse && chmod 666 /dev/fuse
if [ -d rust ]; then ln -s /job/rust/bin/* /usr/local/bin; fi
# One user manager serves every login.
mkdir -p /var/lib/systemd/linger && loginctl enable-linger tester
