# shellcheck shell=bash
DEPS=(dep{1..8})
WORK=$(mktemp -d -p "$HOME")

# Prints its argument once for each dependency, with the name in place of @.
each() { for dep in "${DEPS[@]}"; do echo "${1//@/$dep}"; done; }

# A dependency's code: its argument 200 times, with a number in place of @.
functions() { for n in {1..200}; do echo "${1//@/$n}"; done; }

# Writes standard input to a file, in a folder that may be new.
put() { mkdir -p "$(dirname "$1")"; cat >"$1"; }

# pack FOLDER FORMAT PREFIX FILE. git makes both kinds of archive, and the benchmark needs it anyway.
pack() {
    git -C "$1" init -q
    git -C "$1" add -A
    git -C "$1" archive --format "$2" --prefix "$3" "$(git -C "$1" write-tree)" | put "$4"
}
