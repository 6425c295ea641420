{
  const fs = require("fs");
  const [marker, source, inputs] = JSON.parse(fs.readFileSync(0, "utf8"));
  const { process, Buffer, JSON: json, console } = globalThis;
  let returned;
  let readResult = () => undefined;

  const encode = (value) => {
    try {
      const text = json.stringify(value, (_, part) => (typeof part === "bigint" ? `${part}` : part));
      if (text !== undefined) return text;
    } catch {}
    return json.stringify(String(value));
  };
  // At exit, so that a callback can still set `result`.
  process.on("exit", () => {
    let value = returned;
    try {
      if (value === undefined) value = readResult();
    } catch {}
    if (value === undefined) return;
    const text = encode(value);
    let rest = Buffer.from(`${marker}${Buffer.byteLength(text)}:${text}${marker}`);
    while (rest.length > 0) {
      try {
        rest = rest.subarray(fs.writeSync(1, rest));
      } catch (error) {
        if (error.code !== "EAGAIN") return;
      }
    }
  });
  const fail = (error) => {
    const isOurs = (line) => /^\s+at .*(\[eval\]|node:)/.test(line);
    const lines = String(error?.stack ?? error).split("\n");
    console.error(lines.filter((line) => !isOurs(line)).join("\n"));
    process.exit(1);
  };
  try {
    const wrapped = `(async function (__sbx_keep) { __sbx_keep(() => result);\n${source.replace(/^#!/, "//")}\n})`;
    const vm = require("vm");
    const snippet = vm.runInThisContext(wrapped, {
      filename: "snippet",
      lineOffset: -1,
      importModuleDynamically: vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER,
    });
    for (const [name, value] of Object.entries(inputs)) {
      Reflect.defineProperty(globalThis, name, { value, writable: true, configurable: true });
    }
    snippet((read) => (readResult = read)).then((value) => (returned = value), fail);
  } catch (error) {
    fail(error);
  }
}
