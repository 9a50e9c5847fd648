"""Outside parties for tests: OpenSSL as a time-stamping authority, and a small witness."""

import subprocess
import time
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from ledger.kernel.log.merkle import node


def _certificate(name, key, issuer, issuer_key, extension):
    now = datetime.now(UTC)
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={common}") for common in (name, issuer))
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(now - timedelta(1)).not_valid_after(now + timedelta(30))
    return (
        builder.add_extension(extension, True)
        .sign(issuer_key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )


class Tsa:
    """A handler for `servers.Server`. `root` is the certificate to trust."""

    def __init__(self, name="tsa"):
        self.folder = folder = Path(name).absolute()
        folder.mkdir()
        root_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self.root = folder / "root.pem"
        self.root.write_bytes(_certificate("root", root_key, "root", root_key, x509.BasicConstraints(True, None)))
        usage = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
        private = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (folder / "signer.pem").write_bytes(_certificate("stamps", key, "root", root_key, usage) + private)
        (folder / "serial").write_text("01")
        settings = {
            "serial": "serial",
            "signer_cert": "signer.pem",
            "signer_key": "signer.pem",
            "signer_digest": "sha256",
        }
        settings |= {"default_policy": "1.2.3.4", "digests": "sha256", "ess_cert_id_alg": "sha256"}
        (folder / "conf").write_text("[stamps]\n" + "".join(f"{k} = {v}\n" for k, v in settings.items()))

    def __call__(self, request):
        (self.folder / "query").write_bytes(request.raw)
        command = ["openssl", "ts", "-reply", "-config", "conf", "-section", "stamps", "-queryfile", "query"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, check=True).stdout


def consistent(old, new, old_root, new_root, proof):
    """Check a consistency proof as its receiver would (RFC 9162, 2.1.4.2)."""
    if not 0 < old < new:
        return 0 < old == new and not proof and old_root == new_root
    path = [old_root, *proof] if old.bit_count() == 1 else proof
    if not proof or any(len(item) != 32 for item in path):
        return False
    position, last = old - 1, new - 1
    while position & 1:
        position, last = position >> 1, last >> 1
    before = after = path[0]
    for item in path[1:]:
        if last == 0:
            return False
        if position & 1 or position == last:
            before, after = node(item, before), node(item, after)
            while position and not position & 1:
                position, last = position >> 1, last >> 1
        else:
            after = node(after, item)
        position, last = position >> 1, last >> 1
    return last == 0 and before == old_root and after == new_root


class Witness:
    """A handler for one log. The opt-in tests use a real witness."""

    def __init__(self):
        self.key = ed25519.Ed25519PrivateKey.generate()
        public = b"\4" + self.key.public_key().public_bytes_raw()
        self.id = sha256(b"witness.example\n" + public).digest()[:4]
        self.vkey = f"witness.example+{self.id.hex()}+{b64encode(public).decode()}"
        self.size, self.root, self.latest = 0, b"", b""

    def __call__(self, request):
        if request.path.endswith("/checkpoint"):
            return self.latest or (404, b"")
        head, _, note = request.raw.partition(b"\n\n")
        old, *proof = head.split(b"\n")
        text = note.rpartition(b"\n\n")[0] + b"\n"
        size, root = int(text.split()[1]), b64decode(text.split()[2])
        if int(old[4:]) != self.size:
            return 409, b"%d\n" % self.size
        if self.size and not consistent(self.size, size, self.root, root, [*map(b64decode, proof)]):
            return 422, b""
        now = int(time.time())
        signature = self.id + now.to_bytes(8, "big") + self.key.sign(b"cosignature/v1\ntime %d\n" % now + text)
        line = f"— witness.example {b64encode(signature).decode()}\n".encode()
        self.size, self.root, self.latest = size, root, note + line
        return line
