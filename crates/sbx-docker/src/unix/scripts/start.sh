# In the container: becomes one command. Its variables, folder and arguments are in a file of its
# own, so that they are in no command line on the host and arrive byte for byte.
# Argument: the command's id. The first line of its state is its process id; a second says why it
# could not start.
unset TINI_KILL_PROCESS_GROUP
for sbx_name in HTTP_PROXY HTTPS_PROXY FTP_PROXY ALL_PROXY NO_PROXY \
    http_proxy https_proxy ftp_proxy all_proxy no_proxy; do
    eval "[ -n \"\$$sbx_name\" ] || unset $sbx_name"
done
sbx_state=/run/sbx-state/$1
echo $$ > "$sbx_state" || exit 125

sbx_fail() {
    echo "$1" >> "$sbx_state"
    exit 125
}

# Sets sbx_program to the first of the arguments that can be run.
sbx_find() {
    sbx_why=missing
    for sbx_program; do
        case $sbx_program in
            */*) sbx_try "$sbx_program" && return ;;
            *)
                sbx_rest=$PATH:
                while [ -n "$sbx_rest" ]; do
                    sbx_path=${sbx_rest%%:*} sbx_rest=${sbx_rest#*:}
                    sbx_path=${sbx_path:-.}/$sbx_program
                    [ -f "$sbx_path" ] && sbx_try "$sbx_path" && return
                done
                ;;
        esac
    done
    sbx_fail "$sbx_why"
}

sbx_try() {
    [ -f "$1" ] && [ -x "$1" ] && return
    [ -e "$1" ] && sbx_why=denied
    return 1
}

. "/run/sbx/$1"
