# shellcheck shell=bash
# Tries the .deb, and what `sbx doctor` says about AppArmor, in a guest of `cargo xtask kernels`.
# Debian's kernel lacks Ubuntu's restriction. In its place, the user's shell has a profile that
# allows everything but user namespaces, and under which a program gets its own profile.
apparmor_parser --add <<'END' || exit
abi <abi/4.0>,
profile restricted flags=(attach_disconnected) {
  capability, network, unix, signal, ptrace, mount, umount, pivot_root, mqueue, io_uring, dbus,
  file rwlkm /{,**},
  pix /**,
}
END
status=0

# expect STATUS PATTERN SCRIPT
expect() {
    said=$(login aa-exec -p restricted -- bash -c "PATH=/usr/bin; mkdir -p ~/p; cd ~/p; $3" 2>&1)
    # shellcheck disable=SC2053 # it is a pattern
    if [[ $?:$said == $1:$2 ]]; then echo "ok      $3"; else echo "FAILED  $3: $said"; status=1; fi
}
engine() { echo "*\"engine\":*\"$1\"*"; }

dpkg-deb --extract sbx_*.deb /opt/unpacked
expect 1 '*denied*' 'unshare -U true'
expect 0 "$(engine landlock)" '/opt/unpacked/usr/bin/sbx run --json true'

dpkg --install sbx_*.deb >/dev/null || exit
expect 0 'root 755' 'stat -c "%U %a" /usr/bin/sbx'
expect 0 "$(engine native)" 'sbx run --json true'
expect 0 '*new' 'sbx run --cow -c "echo new >made" && test ! -e made && sbx apply && cat made'
expect 1 '*not permitted*' 'sbx run unshare -U true'
expect 0 '' 'sbx run --engine clean-env unshare -U true'
expect 1 '*denied*' 'unshare -U true'
dpkg --install sbx_*.deb >/dev/null || exit
expect 0 "$(engine native)" 'sbx run --json true'

dpkg --remove sbx >/dev/null || exit
[ ! -L /etc/apparmor.d/sbx ] && ! grep '^sbx ' /sys/kernel/security/apparmor/profiles || exit

apparmor_parser --add /usr/share/apparmor/extra-profiles/bwrap-userns-restrict || exit
expect 0 "$(engine bwrap)" '/opt/unpacked/usr/bin/sbx run --json true'
expect 125 '*AppArmor*' '/opt/unpacked/usr/bin/sbx run --cow true'

# As on Ubuntu 22.04.
mv /etc/apparmor.d/abi/4.0 /tmp
dpkg --install sbx_*.deb >/dev/null && [ ! -L /etc/apparmor.d/sbx ] || exit
exit "$status"
