# On the host, when a sandbox is over: removes its container.
# Arguments: the client, the container's name, the run's folder.
client=$1 name=$2 dir=$3

# After a command that ran and succeeded, the client has waited for the removal.
[ "${SBX_EXIT_CODE-}" = 0 ] && [ -s "$dir/state/run" ] && exit
[ -e "$dir/launched" ] || exit 0

# The engine may still be creating a container for a client that has gone. A client that was killed
# meanwhile leaves its id file empty.
if [ -s "$dir/id" ] || [ -s "$dir/state/run" ]; then retries=0
elif [ -e "$dir/id" ]; then retries=40
else retries=3
fi

tries=100
while [ $((tries -= 1)) -gt 0 ]; do
    if "$client" container inspect "$name"; then
        retries=0
        "$client" kill "$name"
        "$client" rm --force --volumes "$name" && exit
    elif [ $((retries -= 1)) -lt 0 ]; then
        exit
    fi
    sleep 0.1
done
