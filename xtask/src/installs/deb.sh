# shellcheck shell=bash
# Tries the .deb, and what `sbx doctor` says about AppArmor, in a guest of `cargo xtask kernels`.
# Debian's kernel lacks Ubuntu's restriction. In its place, the user's shell has a profile like the
# one that Ubuntu gives a new user namespace: no capabilities, but a program gets its own profile.
apparmor_parser --add <<'END' || exit
abi <abi/4.0>,
profile unprivileged_userns_imitated flags=(attach_disconnected) {
  userns, network, unix, signal, ptrace, mqueue, io_uring, dbus,
  file rwlkm /{,**},
  pix /**,
}
END
status=0

restricted() {
    login aa-exec -p unprivileged_userns_imitated -- bash -c "PATH=/usr/bin; mkdir -p ~/p; cd ~/p; $1"
}

# expect STATUS PATTERN SCRIPT
expect() {
    said=$(restricted "$3" 2>&1)
    # shellcheck disable=SC2053 # it is a pattern
    if [[ $?:$said == $1:$2 ]]; then echo "ok      $3"; else echo "FAILED  $3: $said"; status=1; fi
}
engine() { echo "*\"engine\":*\"$1\"*"; }

# as_ubuntu COMMAND...: while Ubuntu's sysctl seems to be there, by which sbx names the cause.
as_ubuntu() {
    mkdir -p /opt/kernel && cp /proc/sys/kernel/{osrelease,overflow?id} /opt/kernel
    echo 1 >/opt/kernel/apparmor_restrict_unprivileged_userns
    mount --bind /opt/kernel /proc/sys/kernel || exit
    "$@"
    umount /proc/sys/kernel || exit
}

# follow ENGINE: runs the commands that doctor gives for it. The guest has its packages.
follow() {
    as_ubuntu restricted "$unpacked doctor" | sed -n "/^About $1/,/^The landlock/p" |
        sed -n '/^sudo/,/^sudo apparmor_parser/{/apt-get/d;s/^sudo //;p}' | bash -e || exit
}

# forget FILE: unloads a profile and removes it.
forget() { apparmor_parser --remove "$1" && rm "$1" || exit; }

unpacked=/opt/unpacked/usr/bin/sbx
dpkg-deb --extract sbx_*.deb /opt/unpacked
# An image with a shell, and a workspace on it.
mkdir /opt/root && ldd /bin/sh | grep -o '/[^ ]*' | xargs cp -L --parents -t /opt/root /bin/sh
expect 0 '*' "$unpacked image build tiny --from /opt/root && $unpacked workspace create w --image tiny"
on_image='run -w w -c "echo kept >/made"'

expect 1 '*not permitted*' 'unshare -r true'
expect 0 "$(engine landlock)" "$unpacked run --json true"

follow native
expect 0 "$(engine native)" "$unpacked run --json true"
forget /etc/apparmor.d/sbx

follow bwrap
expect 0 "$(engine bwrap)" "$unpacked run --json true"
expect 0 '' "$unpacked workspace create plain >/dev/null 2>&1 && $unpacked run -w plain true"
as_ubuntu expect 125 '*profile for sbx*' "$unpacked run --cow true"
as_ubuntu expect 125 '*profile for sbx*' "$unpacked $on_image"
forget /etc/apparmor.d/bwrap-userns-restrict

dpkg --install sbx_*.deb >/dev/null || exit
expect 0 'root 755' 'stat -c "%U %a" /usr/bin/sbx'
expect 0 "$(engine native)" 'sbx run --json true'
expect 0 '*new' 'sbx run --cow -c "echo new >made" && test ! -e made && sbx apply && cat made'
expect 0 '' "sbx $on_image"
expect 1 '*not permitted*' 'sbx run unshare -U true'
expect 0 '' 'sbx run --engine clean-env unshare -r true'
expect 1 '*not permitted*' 'unshare -r true'
as_ubuntu expect 0 '*before it in PATH*' "$unpacked doctor"
dpkg --install sbx_*.deb >/dev/null || exit
expect 0 "$(engine native)" 'sbx run --json true'

# A boot loads the folder, in which the package's profile is a link.
mkdir /etc/apparmor.d/alone && cp -P /etc/apparmor.d/sbx /etc/apparmor.d/alone
apparmor_parser --remove /etc/apparmor.d/sbx || exit
as_ubuntu expect 0 '*dpkg-reconfigure sbx*' 'sbx doctor'
apparmor_parser --replace /etc/apparmor.d/alone || exit
expect 0 "$(engine native)" 'sbx run --json true'

dpkg --remove sbx >/dev/null || exit
[ ! -L /etc/apparmor.d/sbx ] && ! grep '^sbx ' /sys/kernel/security/apparmor/profiles || exit

# As on Ubuntu 22.04.
mv /etc/apparmor.d/abi/4.0 /tmp
dpkg --install sbx_*.deb >/dev/null && [ ! -L /etc/apparmor.d/sbx ] || exit
exit "$status"
