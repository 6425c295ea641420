# shellcheck shell=bash
for dep in "${DEPS[@]}"; do
    functions "int ${dep}_f@(int x) { int sum = 0; while (x--) sum += x * @; return sum; }" |
        put "$WORK/$dep/$dep.c"
    functions "int ${dep}_f@(int);" >"$WORK/$dep/$dep.h"
    pack "$WORK/$dep" tar.gz vendor/ "$SERVED/c/$dep.tar.gz"
done

put main.c <<END
$(each '#include "vendor/@.h"')
int main(void) { return $(each '@_f2(3) +') 0 != 48; }
END
put Makefile <<END
DEPS = ${DEPS[*]}
CFLAGS = -O1
main: main.o \$(DEPS:%=vendor/%.o)
fetch: ; for dep in \$(DEPS); do curl -fsS $URL/c/\$\$dep.tar.gz | tar -xz || exit; done
test: main ; ./main
END
