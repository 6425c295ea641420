// `cargo test --test sdk` runs this on the installed package, with a fake home.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { createReadStream, existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { createWorkspace, removeWorkspace, Sandbox, SandboxError, type Process } from "sbx-sandbox";

const sleeper = () => `sleep 3000.${randomInt(1e12)}`;
const isRunning = (command: string) =>
  execFileSync("ps", ["-eo", "args"], { encoding: "utf8" }).split("\n").includes(command);

async function until(condition: () => boolean) {
  for (const deadline = Date.now() + 90_000; !condition(); await setTimeout(10))
    assert(Date.now() < deadline);
}

async function readUntil(child: Process, text: string) {
  for (let seen = ""; !seen.includes(text);)
    seen += (await child.read())?.data ?? assert.fail(seen);
}

test("a result has bytes, a status and camel-case keys", async () => {
  await using box = await Sandbox.open({
    temporary: true,
    maxOutput: "1k",
    env: { keep_Case: "a" },
  });
  await box.mkdir("sub");
  const options = { cwd: "sub", env: { My_name: "b" }, stdin: Uint8Array.of(255, 0) };
  const result = await box.run("cat; echo $keep_Case$My_name ${PWD##*/} >&2; exit 3", options);
  assert.deepEqual(
    [[...result.stdout], `${result.stderr}`, result.exitCode],
    [[255, 0], "ab sub\n", 3],
  );
  assert(result.usage?.peakMemoryBytes);
  assert.equal((await box.run(["sleep", "99"], { timeout: 0.1 })).status, "timed_out");
  assert.equal(`${(await box.run("echo a >&2; echo b", { mergeOutput: true })).stdout}`, "a\nb\n");
  assert((await box.run("seq 9999")).truncated);
});

test("files come back whole, and errors are Node's own", async () => {
  await using box = await Sandbox.open({ temporary: true });
  for (const size of [0, 1, 8 << 20, 9_000_001]) {
    const content = randomBytes(size);
    await box.write("a/b", content);
    assert(content.equals(await box.read("a/b")));
    await box.write(`${size}`, createReadStream(`${box.info.project}/a/b`), { mode: 0o444 });
    assert(content.equals(readFileSync(`${box.info.project}/${size}`)));
    assert.equal((await box.stat(`${size}`)).mode, 0o444);
  }
  await box.rename("a/b", Buffer.from("a/c") as never);
  assert.deepEqual(
    (await box.readdir("a")).map((entry) => [entry.name, entry.size]),
    [["c", 9_000_001]],
  );
  await assert.rejects(box.read("absent"), { code: "ENOENT", errno: -2, path: "absent" });
  await assert.rejects(box.remove("a"), { code: "ENOTEMPTY" });
  await assert.rejects(box.run(["absent"]), { code: "ENOENT" });
  await box.close();
  assert(!existsSync(box.info.project));
  await assert.rejects(box.run("true"), { kind: "closed" });
  await assert.rejects(Sandbox.open({ memory: "much" }), SandboxError);
});

test("a process streams, takes input in order, and has a terminal", async () => {
  await using box = await Sandbox.open({ temporary: true });
  await using cat = await box.spawn(["cat"]);
  const lines = Array.from({ length: 50 }, (_, index) => `${index}\n`);
  const written = Promise.all([...lines.map((line) => cat.write(line)), cat.closeStdin()]);
  let seen = "";
  for await (const chunk of cat.stream()) seen += chunk.data;
  await written;
  assert.deepEqual([seen, (await cat.wait()).exitCode], [lines.join(""), 0]);

  const script = "trap 'stty size' WINCH; stty size; while :; do sleep 0.01; done";
  await using shell = await box.spawn(script, { terminal: { rows: 30, columns: 100 } });
  await readUntil(shell, "30 100");
  await shell.resize({ rows: 9, columns: 70 });
  await readUntil(shell, "9 70");
  await shell.kill("SIGTERM");
  assert.equal((await shell.wait()).signal, 15);
});

test("an abort kills the command", async () => {
  await using box = await Sandbox.open({ temporary: true });
  const [command, controller] = [sleeper(), new AbortController()];
  const running = box.run(command, { signal: controller.signal });
  await until(() => isRunning(command));
  controller.abort();
  await assert.rejects(running, { name: "AbortError" });
  assert(!isRunning(command));
});

test("the caller is asked about hosts", async (context) => {
  const server = createServer((_, response) => response.end("hello")).listen(0, "127.0.0.1");
  context.after(() => server.close());
  await once(server, "listening");
  const [{ port }, notices] = [server.address() as AddressInfo, [] as string[]];
  await using box = await Sandbox.open({
    temporary: true,
    addHost: ["yes.test:127.0.0.1", "no.test:127.0.0.1"],
    onAsk: async (host) => host.startsWith("yes"),
    onNotice: (text) => notices.push(text),
  });
  const result = await box.run(`curl -s yes.test:${port} no.test:${port}`);
  assert.deepEqual(
    [`${result.stdout}`.slice(0, 5), result.denials[0].target],
    ["hello", `no.test:${port}`],
  );
  await box.write(".envrc", "");
  assert.match(notices.join(), /envrc/);
});

test("changes are held, and workspaces are forked", async () => {
  await using held = await Sandbox.open({ temporary: true, cow: true });
  await held.run("echo text | tee a b");
  assert.match(`${await held.diff(["a"])}`, /\+text/);
  await held.discard(["b"]);
  assert.deepEqual(
    (await held.apply()).applied.map((change) => change.path),
    ["a"],
  );
  assert.deepEqual(await held.changes(), []);

  await createWorkspace("base");
  await using box = await Sandbox.open({ workspace: "base" });
  await box.snapshot("empty");
  await box.write("a", "text");
  await box.fork("copy");
  await box.restore("empty");
  await assert.rejects(box.stat("a"), { code: "ENOENT" });
  {
    await using fork = await Sandbox.open({ workspace: "copy" });
    assert.equal(`${await fork.read("a")}`, "text");
  }
  await removeWorkspace("copy");
});

for (const ending of ["its last line", "Ctrl-C"]) {
  test(`a program ends at ${ending}, and its sandbox with it`, async () => {
    const command = sleeper();
    const last = ending === "Ctrl-C" ? "await box.run('sleep 99')" : "process.stdin.resume()";
    writeFileSync(
      "program.mjs",
      `import { Sandbox } from "sbx-sandbox";
       const box = await Sandbox.open({ temporary: true });
       await box.spawn("${command}"); ${last}`,
    );
    const program = spawn(process.execPath, ["program.mjs"]);
    await until(() => isRunning(command));
    if (ending === "Ctrl-C") program.kill("SIGINT");
    else program.stdin.end();
    await once(program, "exit");
    await until(() => !isRunning(command));
  });
}
