# Uses FIFOs and sockets in the working directory and in the `rw` mount /data.
set -e
for folder in . /data; do
    cd "$folder"
    test ! -e host.fifo
    test ! -e host.sock
    mkfifo -m 640 pipe
    echo through >pipe &
    cat pipe
    mv pipe moved
    stat -c '%F %a %s' moved
    python3 - <<'PYTHON'
import os, socket

server = socket.socket(socket.AF_UNIX)
server.bind("app.sock")
server.listen()
os.rename("app.sock", "moved.sock")
client = socket.socket(socket.AF_UNIX)
client.connect("moved.sock")
client.send(b"connected")
print(server.accept()[0].recv(100).decode())
PYTHON
    find . -type p -o -type s | sort
    mkfifo nameless
    exec 7<>nameless
    rm nameless
    echo unlinked >&7
    stat -L -c '%F %h' /dev/fd/7
    head -n 1 <&7
    echo kept >file
done
