# The file tool for a container, whose first process is not sbx's. It speaks as init's own does,
# except that an error is a message in the C locale.
export LC_ALL=C
operation=$1
case $2 in /* | '') path=$2 ;; *) path=./$2 ;; esac

fail() {
    echo "$1" >&2
    exit 1
}

# Root, too, needs the owner's right.
require_regular() {
    mode=$(stat -L -c %f "$path") || exit
    [ ! -d "$path" ] || fail 'Is a directory'
    [ -f "$path" ] || fail 'Invalid argument'
    [ "$(id -u)" != 0 ] || [ $((0x$mode & $1)) != 0 ] || fail 'Permission denied'
}

case $operation in
read)
    require_regular 0400
    tail -c "+$(($3 + 1))" "$path" | head -c "$4"
    ;;
write | append)
    if [ -e "$path" ]; then require_regular 0200; else mkdir -p "${path%/*}/" || exit; fi
    [ "$operation" = append ] || tee "$path" </dev/null || exit
    tee -a "$path" </dev/null || exit
    # The file is opened before its mode changes, and written after.
    { { [ -z "$3" ] || chmod "$3" "$path"; } && cat; } >>"$path"
    ;;
stat)
    numbers=$(stat -L -c '%f %s %Y' "$path") && printf '%s \0' "$numbers"
    ;;
list)
    ls "$path/." >/dev/null || exit
    for entry in "$path"/* "$path"/.[!.]* "$path"/..?*; do
        numbers=$(stat -c '%f %s %Y' "$entry" 2>/dev/null) || continue
        printf '%s %s\0' "$numbers" "${entry##*/}"
    done
    ;;
mkdir) mkdir -p "$path" ;;
remove | remove-tree)
    stat "$path" >/dev/null || exit
    if [ "$operation" = remove ] && [ -d "$path" ] && [ ! -L "$path" ]; then
        rmdir "$path"
    else
        rm -rf "$path"
    fi
    ;;
rename) mv -fT -- "$path" "$3" ;;
uid) id -u ;;
esac
