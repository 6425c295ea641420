# shellcheck shell=bash
for dep in "${DEPS[@]}"; do
    versions=$SERVED/go/example.test/$dep/@v
    printf 'module example.test/%s\ngo 1.18\n' "$dep" | put "$WORK/$dep/go.mod"
    {
        echo "package $dep"
        functions 'func F@(x int) (sum int) { for i := 0; i < x; i++ { sum += i * @ }; return }'
    } >"$WORK/$dep/lib.go"
    pack "$WORK/$dep" zip "example.test/$dep@v1.0.0/" "$versions/v1.0.0.zip"
    cp "$WORK/$dep/go.mod" "$versions/v1.0.0.mod"
    echo '{"Version": "v1.0.0"}' >"$versions/v1.0.0.info"
done

{ printf 'module example.test/app\ngo 1.18\n'; each 'require example.test/@ v1.0.0'; } >go.mod
put main.go <<END
package main
$(each 'import "example.test/@"')
func total() int { return $(each '@.F2(3) +') 0 }
func main() { println(total()) }
END
put main_test.go <<END
package main
import "testing"
func TestTotal(t *testing.T) { if total() != 48 { t.Fail() } }
END
