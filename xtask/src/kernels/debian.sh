# shellcheck shell=bash
# Functions that fetch from the host's own Debian mirror. Each takes an absolute path first.

# shellcheck disable=SC2016 # apt's own placeholder
MIRROR=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
: "${MIRROR:?apt knows no Debian mirror; run apt-get update on a Debian host}"
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# unpack FOLDER SUITE ARCHITECTURE [PACKAGE...]: the suite's cloud kernel, which boots from NVMe
# without an initramfs, and the packages. Nothing is installed on the host.
unpack() {
    local folder=$1 suite=$2 architecture=$3 apt=$1/apt
    shift 3
    mkdir -p "$apt/lists/partial"
    echo "deb [signed-by=$KEYRING] $MIRROR $suite main" >"$apt/sources.list"
    local private=(
        -qq -o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::Lists=$apt/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$apt"
        -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
        -o Acquire::Languages=none -o Acquire::Retries=3 -o APT::Sandbox::User=root
    )
    apt-get "${private[@]}" --error-on=any update
    kernel=$(apt-cache "${private[@]}" show "linux-image-cloud-$architecture" |
        sed -n 's/^Depends: \(linux-image-[^ ,]*\).*/\1/p' | sed -n 1p)
    (cd "$apt" && apt-get "${private[@]}" download "$kernel" "$@")
    for package in "$apt"/*.deb; do dpkg-deb --extract "$package" "$folder"; done
    rm -r "$apt"
    mv "$folder"/boot/vmlinuz-* "$folder/vmlinuz"
    # Debian 13 keeps modules under /usr, and earlier releases do not.
    mv "$(find "$folder" -type d -path '*/lib/modules' -print -quit)" "$folder/modules"
}

# bootstrap FOLDER PACKAGE...: Debian 13 with systemd, whose only job is the script on the second disk.
bootstrap() {
    local root=$1
    shift
    mmdebstrap --mode=root --variant=essential --keyring="$KEYRING" \
        --aptopt='Acquire::Retries "3"' --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --include="$*" trixie "$root" "$MIRROR"
    cat >"$root/etc/systemd/system/job.service" <<'END'
[Unit]
Wants=dbus.socket systemd-logind.service systemd-user-sessions.service
After=dbus.socket systemd-logind.service systemd-user-sessions.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
Environment=HOME=/root LANG=C.UTF-8
TasksMax=infinity
OOMPolicy=continue
StandardOutput=tty
ExecStart=sh -c 'modprobe -a virtio_pci virtio_blk && mount -m /dev/vda /job && bash /job/job.sh 2>&1 | cat'
END
    echo guest >"$root/etc/hostname"
    echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
    : >"$root/etc/resolv.conf"
    mkdir -p "$root/usr/lib/modules"
    chroot "$root" useradd --create-home --shell /bin/bash tester
    # Under emulation, each takes long to start and serves no test.
    for unit in apparmor ldconfig systemd-{journal-catalog-update,sysusers,random-seed}; do
        ln -s /dev/null "$root/etc/systemd/system/$unit.service"
    done
    chroot "$root" systemd-machine-id-setup 2>/dev/null
}

# add_modules ROOT KERNEL_FOLDER
add_modules() {
    cp -a "$2"/modules/* "$1/usr/lib/modules"
    chroot "$1" depmod "$(ls "$2/modules")"
}
