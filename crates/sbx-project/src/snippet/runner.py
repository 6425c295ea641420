def run():
    import sys

    # The project's own modules must not stand in for these.
    project, sys.path[:] = sys.path[:], [entry for entry in sys.path if entry]
    import ast
    import json
    import keyword
    import linecache
    import os
    import traceback

    sys.path[:] = project
    marker, source, inputs = json.loads(sys.stdin.buffer.read())
    out = os.fdopen(os.dup(1), "wb")
    scope = globals()
    del scope["run"]
    scope.update(inputs)
    linecache.cache["snippet"] = (len(source), None, source.splitlines(True), "snippet")
    kept = []

    def as_function():
        names = [name for name in inputs if name.isidentifier() and not keyword.iskeyword(name)]
        tree = ast.parse(
            "def snippet(%s):\n try: pass\n finally: __sbx_keep(locals())"
            % ", ".join(names + ["__sbx_keep"])
        )
        for node in ast.walk(tree):
            if hasattr(node, "lineno"):
                node.lineno = node.end_lineno = 1
                node.col_offset = node.end_col_offset = 0
        tree.body[0].body[0].body = ast.parse(source, "snippet").body
        made = {}
        exec(compile(tree, "snippet", "exec"), scope, made)
        return lambda: made["snippet"](*[inputs[name] for name in names], kept.append)

    def load():
        try:
            code = compile(source, "snippet", "exec")
            return lambda: exec(code, scope)
        except SyntaxError as error:
            if "'return' outside" not in error.msg:
                raise
        return as_function()

    value, pid = None, os.getpid()
    try:
        value = load()()
    except SystemExit as request:
        if request.code not in (None, 0):
            raise
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != "snippet":
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)
    if value is None:
        value = (kept[0] if kept else scope).get("result", scope.get("result"))
    if value is not None and pid == os.getpid():
        try:
            text = json.dumps(value, default=str, allow_nan=False)
        except (TypeError, ValueError):
            text = json.dumps(str(value))
        out.write(("%s%d:%s%s" % (marker, len(text), text, marker)).encode())
        if not sys.__stdout__.closed:
            sys.__stdout__.flush()
    out.close()


run()
