# On the host, when the client of one command has ended: ends what that command must not leave.
# Arguments: the client, the container, the user, the run's folder, the command's id.
client=$1 container=$2 user=$3 dir=$4 id=$5

# A command that starts from now on finds nothing to run.
rm -f "$dir/files/$id"

if [ -z "${SBX_EXIT_CODE-}" ] || [ -e "$dir/stopped-$id" ]; then action=kill
else
    # A client whose output is closed gives up with such a status, and leaves the command running.
    case $SBX_EXIT_CODE in 1 | 125 | 130 | 255) action=kill-if-running ;; *) action= ;; esac
fi
if [ -n "$action" ] && [ -s "$dir/state/$id" ]; then
    "$client" exec --user "$user" "$container" /bin/sh /run/sbx/signal "$id" "$action"
fi
rm -f "$dir/stopped-$id" "$dir/state/$id"
