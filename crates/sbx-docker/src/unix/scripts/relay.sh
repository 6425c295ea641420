# On the host: passes a signal to one command, which the client's exec does not do.
# Arguments: the client, the container, the user, the run's folder, the command's id, the signal.
case $6 in TERM | INT | HUP) : > "$4/stopped-$5" ;; esac
exec "$1" exec --user "$3" "$2" /bin/sh /run/sbx/signal "$5" "$6"
