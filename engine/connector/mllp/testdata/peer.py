"""peer.py client|server PORT [CERT KEY]: an MLLP peer built on python-hl7.

The client sends the messages on stdin, one a line, and prints MSA-1 and MSA-2 of each ACK.
The server prints its port, and answers with the first two letters of MSH-10 as the code.
"""

import asyncio
import ssl
import sys

import hl7
from hl7.mllp import open_hl7_connection, start_hl7_server

role, port, *files = sys.argv[1:]


def tls(purpose):
    if not files:
        return None
    context = ssl.create_default_context(purpose, cafile=files[0])
    context.load_cert_chain(*files)
    context.verify_mode = ssl.CERT_REQUIRED
    return context


async def client():
    reader, writer = await open_hl7_connection("127.0.0.1", int(port), ssl=tls(ssl.Purpose.SERVER_AUTH))
    for line in sys.stdin.buffer.read().decode().split("\n"):
        writer.writemessage(hl7.parse(line))
        await writer.drain()
        ack = await reader.readmessage()
        print(ack["MSA.1"], ack["MSA.2"])


async def answer(reader, writer):
    try:
        while True:
            message = await reader.readmessage()
            writer.writemessage(message.create_ack(message["MSH.10"][:2]))
            await writer.drain()
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def server():
    listener = await start_hl7_server(answer, "127.0.0.1", int(port), ssl=tls(ssl.Purpose.CLIENT_AUTH))
    print(listener.sockets[0].getsockname()[1], flush=True)
    await listener.serve_forever()


asyncio.run(client() if role == "client" else server())
