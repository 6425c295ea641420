# shellcheck shell=bash
manifest() { printf '[package]\nname = "%s"\nversion = "1.0.0"\nedition = "2021"\n' "$1"; }

echo "{\"dl\": \"$URL/cargo/{crate}.crate\"}" | put "$SERVED/cargo/config.json"
for dep in "${DEPS[@]}"; do
    manifest "$dep" | put "$WORK/$dep/Cargo.toml"
    functions 'pub fn f@(x: u64) -> u64 { (0..x).map(|i| i * @).sum() }' | put "$WORK/$dep/src/lib.rs"
    pack "$WORK/$dep" tar.gz "$dep-1.0.0/" "$SERVED/cargo/$dep.crate"
    sum=$(sha256sum <"$SERVED/cargo/$dep.crate")
    printf '{"name":"%s","vers":"1.0.0","deps":[],"features":{},"cksum":"%s"}\n' "$dep" "${sum%% *}" |
        put "$SERVED/cargo/${dep:0:2}/${dep:2:2}/$dep"
done

put .cargo/config.toml <<END
[source]
crates-io.replace-with = "bench"
bench.registry = "sparse+$URL/cargo/"
END
{ manifest app; echo '[dependencies]'; each '@ = "1"'; } >Cargo.toml
put src/main.rs <<END
fn total() -> u64 { $(each '@::f2(3) +') 0 }
fn main() { println!("{}", total()); }
#[test]
fn adds_up() { assert_eq!(total(), 48); }
END
