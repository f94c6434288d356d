"""A real Kubernetes API server and its job controller, on loopback and with no nodes."""

import contextlib
import json
import subprocess

import trustme
import yaml

from tests.support import namespaces
from tests.support.namespaces import call, wait_until
from tests.support.needs import need_programs


class Kubectl:
    def __init__(self, prefix, config):
        self._command = [*prefix, "kubectl", "--kubeconfig", config, "--cache-dir", config.parent / "cache"]

    def attempt(self, *arguments, given=None):
        text = given and yaml.safe_dump_all(given)
        return subprocess.run([*self._command, *arguments], input=text, capture_output=True, text=True, check=False)

    def __call__(self, *arguments, given=None):
        done = self.attempt(*arguments, given=given)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
        return done.stdout

    def items(self, *arguments):
        return json.loads(self("get", *arguments, "-o", "json"))["items"]


@contextlib.contextmanager
def api_server(folder):
    """In a network namespace, so that its usual ports are free."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := folder / "server.pem")
    (folder / "tokens").write_text("dummy-token,admin,admin,system:masters\n")
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": str(folder / "ca.pem")}
    config = {
        "clusters": [{"name": "own", "cluster": server}],
        "users": [{"name": "own", "user": {"token": "dummy-token"}}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        "current-context": "own",
    }
    (kubeconfig := folder / "config").write_text(yaml.safe_dump(config))
    with namespaces.namespace() as space, contextlib.ExitStack() as stack:
        need_programs("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
        log = stack.enter_context((folder / "log").open("w"))
        # The server refuses to advertise a loopback address.
        call("ip", "-n", space, "address", "add", "10.77.3.1/32", "dev", "lo")

        def start(*command):
            process = subprocess.Popen([*namespaces.inside(space), *command], stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)

        start("etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync")
        start(
            "kube-apiserver",
            *("--etcd-servers=http://127.0.0.1:2379", "--advertise-address=10.77.3.1"),
            *("--service-cluster-ip-range=10.96.0.0/24", f"--token-auth-file={folder}/tokens"),
            *(f"--tls-cert-file={pem}", f"--tls-private-key-file={pem}", "--service-account-issuer=own"),
            *(f"--service-account-key-file={pem}", f"--service-account-signing-key-file={pem}"),
        )
        kubectl = Kubectl(namespaces.inside(space), kubeconfig)
        wait_until(lambda: kubectl.attempt("get", "--raw", "/readyz").returncode == 0, "the API server", 120)
        controllers = "--controllers=job-controller,serviceaccount-controller"
        start("kube-controller-manager", f"--kubeconfig={kubeconfig}", controllers, "--leader-elect=false")
        wait_until(lambda: kubectl.items("serviceaccounts"), "the controllers")
        yield kubectl
