IFS= read -rd '' __sbx_prelude; IFS= read -rd '' __sbx_source; eval "$__sbx_prelude"; exec 19>&1; __sbx_give() { local LC_ALL=C; [ -z "${result+set}" ] || printf '%s%d:%s%s' "$__sbx_marker" "${#result}" "$result" "$__sbx_marker" >&19; }; trap __sbx_give EXIT; case $__sbx_source in *return*) . <(printf %s "$__sbx_source") ;; *) eval "$__sbx_source" ;; esac
# One line, so that bash counts the snippet's own. Only a sourced text may `return`, but its errors
# name a descriptor in place of `snippet`.
