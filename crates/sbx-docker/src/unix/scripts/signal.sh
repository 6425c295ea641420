# In the container: signals one command's process group, or kills its tree.
# Arguments: the command's id; a signal's name, `kill` or `kill-if-running`.
read -r leader < "/run/sbx-state/$1"
[ "$leader" -gt 1 ] || exit

case $2 in
    kill) ;;
    kill-if-running) [ -d "/proc/$leader" ] || exit 0 ;;
    *) kill "-$2" "-$leader" || kill "-$2" "$leader"; exit ;;
esac

# `read` drops the NUL bytes, at which some greps stop.
is_marked() {
    while read -r line || [ -n "$line" ]; do
        case $line in *"$mark"*) return ;; esac
    done
    return 1
}

# The tree is the command's session, whatever inherited its mark, and their descendants. Each
# process is stopped when found, so that the search comes to an end.
mark="SBX_COMMAND=$1." tree=' ' found=yes
while [ -n "$found" ]; do
    found=
    for process in /proc/[0-9]*; do
        pid=${process#/proc/}
        case $tree in *" $pid "*) continue ;; esac
        read -r stat < "$process/stat" || continue
        set -- ${stat##*) }
        case $tree in
            *" $2 "*) ;;
            *) [ "$4" = "$leader" ] || is_marked < "$process/environ" || continue ;;
        esac
        kill -STOP "$pid"
        tree="$tree$pid " found=yes
    done
done
kill -KILL $tree
