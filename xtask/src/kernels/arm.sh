# shellcheck shell=dash
# Run by root in the Arm guest. System call numbers differ there, so the filters are tried for real.
/bin/busybox --install -s /usr/bin
export PATH=/usr/bin
mount -t proc none /proc && mount -t sysfs none /sys && mount -t devtmpfs none /dev 2>/dev/null
mkdir -p /dev/pts /dev/shm /srv/www /home/tester/project && mount -t devpts none /dev/pts
insmod /lib/overlay.ko && ip link set lo up || exit
printf 'root:x:0:0::/root:/bin/sh\ntester:x:1000:1000::/home/tester:/bin/sh\n' >/etc/passwd
echo '127.0.0.1 localhost' >/etc/hosts
echo dummy >/home/tester/secret
echo served >/srv/www/index.html
chown -R 1000:1000 /home/tester
httpd -p 127.0.0.1:8000 -h /srv/www
uname -srm
failed=0

# expect STATUS OUTPUT SCRIPT, as an ordinary user. OUTPUT is a pattern.
expect() {
    said=$(su tester -c "cd ~/project; $3" 2>&1 </dev/null)
    # shellcheck disable=SC2254 # it is a pattern
    case $?:$said in
    $1:$2) echo "ok      $3" ;;
    *) echo "FAILED  $3: $said"; failed=1 ;;
    esac
}

fetch='wget -qO- http://127.0.0.1:8000/'
expect 0 served "$fetch"
expect 0 '' 'unshare -U true'
expect 0 '' 'probe listen service && probe connect service'
expect 1 '*denied*--socket*' 'sbx run --strict probe connect service'
expect 1 '*denied*--socket*' 'sbx run --engine landlock probe connect service'
for engine in native landlock; do
    run="sbx run --engine $engine"
    for call in truncate open; do
        expect 0 'probe:*dummy' "! $run --read ~/secret probe $call ~/secret && cat ~/secret"
    done
    expect 0 '' "echo whole >cut && $run probe truncate cut && cat cut"
    expect 0 work "rm -f made; $run -c 'echo work >made' && cat made"
    expect 1 '*open*secret*' "$run cat /home/tester/secret"
    expect 1 'wget:*' "$run $fetch"
    expect 0 served "$run --host-port 8000 $fetch"
    expect 1 '*not permitted' "$run unshare -U true"
    expect 124 '*' "$run --timeout 1s sleep 60"
    expect 0 instance "sbx start i --engine $engine >/dev/null && sbx exec i echo instance && sbx stop i"
done
expect 0 '*"engine":*"native"*' 'sbx run --json true'
expect 0 '*new' "sbx run --cow -c 'echo new >made' && grep -q work made && sbx apply && cat made"
echo 0 >/proc/sys/kernel/unprivileged_userns_clone
expect 0 'sbx: using the landlock engine*' 'sbx run true'
exit "$failed"
