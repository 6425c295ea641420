# On the host: removes the empty folders that were made for a volume to be mounted on.
# Arguments: the client, the volume, the folders from the innermost outwards.
client=$1 volume=$2
shift 2

# Removing a mount point would take the volume away from another run.
[ -z "$("$client" ps --quiet --filter "volume=$volume")" ] || exit 0
for folder; do
    # The command may have put a link on the way.
    cd -P "${folder%/*}" && [ "$PWD" = "${folder%/*}" ] && rmdir "./${folder##*/}"
done
