# shellcheck shell=bash
for dep in "${DEPS[@]}"; do
    about="\"name\": \"$dep\", \"version\": \"1.0.0\""
    echo "{$about}" | put "$WORK/$dep/package.json"
    functions 'exports.f@ = x => [...Array(x).keys()].reduce((sum, i) => sum + i * @, 0);' >"$WORK/$dep/index.js"
    pack "$WORK/$dep" tar.gz package/ "$SERVED/npm/$dep.tgz"
    sum=$(sha1sum <"$SERVED/npm/$dep.tgz")
    put "$SERVED/npm/$dep" <<END
{"name": "$dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
  {$about, "dist": {"tarball": "$URL/npm/$dep.tgz", "shasum": "${sum%% *}"}}}}
END
done

printf '%s\n' "registry=$URL/npm/" audit=false fund=false update-notifier=false >.npmrc
put package.json <<END
{"name": "app", "version": "1.0.0", "scripts": {"build": "node build.js", "test": "node test.js"},
 "dependencies": {$(each '"@": "1"' | paste -sd,)}}
END
put build.js <<'END'
const fs = require("fs");
const files = Object.keys(require("./package.json").dependencies).map(name => require.resolve(name));
const changed = file => fs.existsSync(file) ? fs.statSync(file).mtimeMs : 0;
if (files.some(file => changed(file) > changed("bundle.js"))) {
  const wrap = file => `(exports => { ${fs.readFileSync(file)}; return exports })({})`;
  fs.writeFileSync("bundle.js", `module.exports = [${files.map(wrap)}]`);
}
END
echo 'require("assert").equal(require("./bundle").reduce((sum, dep) => sum + dep.f2(3), 0), 48)' >test.js
