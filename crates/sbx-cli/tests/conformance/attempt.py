import ctypes, errno, os, signal, struct, subprocess, sys, threading
from socket import *


def attempt(action):
    try:
        action()
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]


def server(address, family=AF_UNIX, kind=SOCK_STREAM):
    made = socket(family, kind)
    made.bind(address)
    made.listen()
    return made


def reach(address, family=AF_UNIX, kind=SOCK_STREAM):
    return attempt(lambda: socket(family, kind).connect(address))
