# Prints one tab-separated line for each fact. It must work where there is nothing but a shell.
# The caller sets: programs, and if the network may be tried, url and host.
has() { command -v "$1" >/dev/null 2>&1; }
first_line() { printf '%s' "${1%%
*}"; }
fact() { printf '%s\t%s\t%s\n' "$1" "$2" "$(first_line "$3")"; }
verdict() { if "$@" >/dev/null 2>&1; then echo yes; else echo no; fi; }

# A BusyBox shell may answer `command -v` with the bare name of an applet.
locate() {
    IFS=:
    for dir in $PATH; do
        [ -f "$dir/$1" ] && [ -x "$dir/$1" ] && { printf '%s' "$dir/$1"; return; }
    done
    return 1
}

busybox=$(locate busybox)
for name in $programs; do
    path=$(locate "$name") || continue
    if [ -n "$busybox" ] && [ "$path" -ef "$busybox" ]; then
        about=$("$busybox" --help 2>&1)
    elif [ "$name" = unzip ]; then
        about=$("$path" -v 2>&1)
    else
        about=$("$path" --version 2>/dev/null) || about=$("$path" -W version 2>/dev/null) || about=
    fi
    fact path "$name" "$path"
    fact about "$name" "$about"
done

if [ -n "$url" ]; then
    if has getent; then
        fact network dns "$(verdict getent ahosts "$host")"
    elif has python3; then
        fact network dns "$(verdict python3 -Ic 'import socket, sys; socket.getaddrinfo(sys.argv[1], 0)' "$host")"
    elif has nslookup; then
        fact network dns "$(verdict nslookup "$host")"
    fi
    # No redirect is followed where that can be turned off: the target alone is contacted.
    if has curl; then
        fact network http "$(verdict curl -q -sS -I -m 5 "$url")"
    elif has python3; then
        fact network http "$(verdict python3 -Ic 'import sys, urllib.request as r
o = r.OpenerDirector()
for h in r.ProxyHandler, r.HTTPHandler, r.HTTPSHandler: o.add_handler(h())
o.open(sys.argv[1], timeout=5)' "$url")"
    elif has wget; then
        fact network http "$(verdict wget -q -T 5 -O /dev/null "$url")"
    fi
fi

write_in() { (set -C; : >"$1/.sbx-probe.$$") && { rm -f "$1/.sbx-probe.$$" || :; }; }
if has rm; then tmp=$(verdict write_in "${TMPDIR:-/tmp}"); else tmp=$(verdict [ -w "${TMPDIR:-/tmp}" ]); fi
fact writable tmp "$tmp"
fact writable workspace "$(verdict [ -w . ])"
fact writable home "$(verdict [ -w "$HOME" ])"
fact writable system "$(verdict [ -w /usr/bin ])"

fact system workdir "$PWD"
fact system os "$(uname -s 2>/dev/null)"
fact system arch "$(uname -m 2>/dev/null)"
fact system kernel "$(uname -r 2>/dev/null)"
fact system user "$(id -un 2>/dev/null)"
[ -r /etc/os-release ] && while IFS='="' read -r key _ value _; do
    [ "$key" = PRETTY_NAME ] && fact system distribution "$value"
done </etc/os-release
fact free disk "$(df -Pk . 2>/dev/null | { read -r _; read -r _ _ _ free _; echo "$free"; })"
[ -r /proc/meminfo ] && while read -r key value _; do
    [ "$key" = MemAvailable: ] && fact free memory "$value"
done </proc/meminfo
fact probe complete yes
