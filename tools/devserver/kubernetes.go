package devserver

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

const (
	etcdVersion       = "3.4.16"
	kubernetesVersion = "1.34.3"
)

// UpKubernetes starts a Kubernetes API server and etcd in a separate stack, and writes an
// administrator's home/.kube/config. The server validates and stores objects; no pod runs.
func UpKubernetes(ctx context.Context, home string) (*Stack, error) {
	s, err := Up(ctx, Config{Dir: home, Servers: []Kind{etcd}})
	if err != nil {
		return nil, err
	}
	if err := s.Start(ctx, newAPIServerKind(s.URL(etcd), home)); err != nil {
		return nil, errors.Join(err, s.Down(context.WithoutCancel(ctx)))
	}
	return s, nil
}

var etcd = Kind{
	name:      "etcd",
	formatURL: formatHTTPURL,
	prepare: func(ctx context.Context, inst instance) (launchSpec, error) {
		prefix, err := installPackage(ctx, inst.progress, "etcd", etcdVersion)
		if err != nil {
			return launchSpec{}, err
		}
		peerPort, err := FindFreePort()
		client, peer := formatHTTPURL(inst.addr()), formatHTTPURL(formatLoopbackAddr(peerPort))
		return launchSpec{
			Description: "etcd " + etcdVersion,
			Command: []string{
				filepath.Join(prefix, "bin", "etcd"), "--data-dir=" + inst.dataDir,
				"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
				"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
			},
			StopSignal: syscall.SIGKILL, // its data is discarded
		}, err
	},
	checkReady: func(context.Context, string) error { return nil }, // the API server waits for it
}

func newAPIServerKind(etcdURL, home string) Kind {
	return Kind{
		name:      "kubernetes",
		formatURL: func(addr string) string { return "https://" + addr },
		prepare: func(ctx context.Context, inst instance) (launchSpec, error) {
			prefix, err := installPackage(ctx, inst.progress, "kubernetes-server", kubernetesVersion)
			if err != nil {
				return launchSpec{}, err
			}
			// Install kubectl now: the first readiness probe would exceed probeTimeout.
			if _, _, err := Kubectl.Run(ctx, home, "version", "--client"); err != nil {
				return launchSpec{}, err
			}
			return launchSpec{
				Description: "Kubernetes " + kubernetesVersion + " API server",
				Command: []string{
					filepath.Join(prefix, "bin", "kube-apiserver"), "--etcd-servers=" + etcdURL,
					"--bind-address=127.0.0.1", "--secure-port=" + strconv.Itoa(inst.port), "--cert-dir=.",
					"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
					"--authorization-mode=RBAC", "--token-auth-file=users.csv", "--service-account-issuer=https://" + inst.addr(),
					"--service-account-key-file=signing.key", "--service-account-signing-key-file=signing.key",
				},
				StopSignal: syscall.SIGKILL,
			}, writeKubernetesKeys(inst, home)
		},
		checkReady: func(ctx context.Context, _ string) error {
			_, stderr, err := Kubectl.Run(ctx, home, "get", "--raw=/readyz")
			if err != nil {
				return fmt.Errorf("%w: %s", err, stderr)
			}
			return nil
		},
	}
}

const kubeconfig = `
current-context: local
contexts: [{name: local, context: {cluster: local, user: admin}}]
clusters: [{name: local, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: admin, user: {token: %q}}]
`

func writeKubernetesKeys(inst instance, home string) error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	signingKey := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	token := rand.Text()
	config := fmt.Appendf(nil, kubeconfig, "https://"+inst.addr(), filepath.Join(inst.dataDir, "apiserver.crt"), token)
	return errors.Join(
		os.WriteFile(filepath.Join(inst.dataDir, "signing.key"), signingKey, 0o600),
		os.WriteFile(filepath.Join(inst.dataDir, "users.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		os.MkdirAll(filepath.Join(home, ".kube"), 0o700),
		os.WriteFile(filepath.Join(home, ".kube", "config"), config, 0o600),
	)
}
