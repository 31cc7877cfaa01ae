"""A real NATS, with TLS and a password, and rung's members on it."""

import os
import socket
import subprocess
import time

import httpx

RUNG = os.environ["RUNG_BINARY"]
PASSWORD = "open-sesame"


class Cluster:
    def __init__(self, folder):
        self.folder, self.members = folder, {}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=nats"
        words += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        words += " -keyout key.pem -out cert.pem"
        subprocess.run(["openssl", *words.split()], cwd=folder, check=True, capture_output=True)
        self.env = {
            **os.environ,
            "RUNG_CLUSTER": f"tls://rung:{PASSWORD}@127.0.0.1:{self.port}",
            "RUNG_NATS_CA": str(folder / "cert.pem"),
        }
        self.start_nats()
        made = self.rung("key", "new", "team", "--max-running=1000")
        assert made.returncode == 0, made.stderr
        self.key = made.stdout.strip()

    def rung(self, *words, **env):
        env = {**self.env, **env}
        return subprocess.run([RUNG, *words], env=env, capture_output=True, text=True, timeout=60)

    def start(self, name, words, sign):
        """Returns the line of its log that has `sign`. No two members share a data folder."""
        log, env = self.folder / f"{name}.log", {**self.env, "RUNG_DATA": str(self.folder / name)}
        with log.open("w") as file:
            self.members[name] = subprocess.Popen(words, env=env, cwd=self.folder, stderr=file)
        while not (lines := [it for it in log.read_text().splitlines() if sign in it]):
            assert self.members[name].poll() is None, log.read_text()
            time.sleep(0.05)
        return lines[0]

    def start_nats(self):
        words = f"-a 127.0.0.1 -p {self.port} -js -sd store --user rung --pass {PASSWORD}"
        words += " --tls --tlscert cert.pem --tlskey key.pem"
        self.start("nats", ["nats-server", *words.split()], "Server is ready")

    def gateway(self, name):
        url = self.start(name, [RUNG, "serve", "--listen=127.0.0.1:0"], "listening").split()[-1]
        return httpx.Client(
            base_url=url, headers={"X-API-Key": self.key}, timeout=600, trust_env=False
        )

    def worker(self, name, tiers):
        words = [RUNG, "worker", f"--name={name}", f"--tiers={tiers}", "--warm=0"]
        self.start(name, words, "has joined")

    def kill(self, name):
        member = self.members.pop(name)
        member.kill()
        member.wait()

    def stop(self, name):
        self.members[name].terminate()
        assert self.members[name].wait(120) == 0
        del self.members[name]

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def has_stored(self, text):
        files = (it for it in (self.folder / "store").rglob("*") if it.is_file())
        return any(text.encode() in it.read_bytes() for it in files)

    def close(self):
        for name in list(self.members):
            self.kill(name)
        for log in sorted(self.folder.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-20_000:]}")
