"""Stands in for github.com: a proxy on loopback that answers every CONNECT itself, over TLS.

It serves the current folder to requests that carry $TOKEN, and prints its port.
"""

import base64
import http.server
import os
import ssl

EXPECTED = "Basic " + base64.b64encode(b"x-access-token:" + os.environb[b"TOKEN"]).decode()
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
TLS.load_cert_chain("cert.pem", "key.pem")


class Repository(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == EXPECTED:
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.send_header("Content-Length", "0")
        self.end_headers()


class Proxy(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with TLS.wrap_socket(self.connection, server_side=True) as inner:
            Repository(inner, self.client_address, self.server)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
print(server.server_port, flush=True)
server.serve_forever()
