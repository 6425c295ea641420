# shellcheck shell=bash
for dep in "${DEPS[@]}"; do
    info=$WORK/$dep/$dep-1.0.dist-info wheel=$dep-1.0-py3-none-any.whl
    printf 'Metadata-Version: 2.1\nName: %s\nVersion: 1.0\n' "$dep" | put "$info/METADATA"
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >"$info/WHEEL"
    : >"$info/RECORD"
    functions 'def f@(x): return sum(i * @ for i in range(x))' >"$WORK/$dep/$dep.py"
    pack "$WORK/$dep" zip '' "$SERVED/python/$dep/$wheel"
    echo "<!DOCTYPE html><a href=\"$wheel\">$wheel</a>" >"$SERVED/python/$dep/index.html"
done

each '@==1.0' >requirements.txt
{ each 'import @'; echo "def total(): return ($(each '@.f2(3) +') 0)"; } >app.py
{ echo 'import app'; functions 'def test_@(): assert app.total() == 48'; } >test_app.py
