package guest

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/tools/clientcmd"
)

//go:embed files
var files embed.FS

// bootFiles has the paths of what QEMU starts from.
type bootFiles struct{ kernel, initrd, disk string }

func writeBootFiles(ctx context.Context, opts Options) (bootFiles, error) {
	releases, err := os.ReadDir(filepath.Join(opts.Root, "usr/lib/modules"))
	if err != nil || len(releases) != 1 {
		return bootFiles{}, errors.Join(err, fmt.Errorf("%s must have one kernel", opts.Root))
	}
	release := releases[0].Name()
	boot := bootFiles{
		kernel: filepath.Join(opts.Root, "boot", "vmlinuz-"+release),
		initrd: filepath.Join(opts.Dir, "initrd.cpio"),
		disk:   filepath.Join(opts.Dir, "disk.raw"),
	}
	if err := writeInitrd(ctx, boot.initrd, opts.Root, release); err != nil {
		return boot, err
	}
	if err := addToRoot(opts); err != nil {
		return boot, err
	}
	if _, err := command(ctx, "depmod", "--basedir", opts.Root, release); err != nil {
		return boot, err
	}
	// The disk is thrown away, so it needs no journal and no checksums.
	_, err = command(ctx, "mke2fs", "-q", "-F", "-t", "ext4", "-O", "^has_journal,^metadata_csum", "-E", "lazy_itable_init=0",
		"-d", opts.Root, boot.disk, "6G")
	return boot, err
}

func writeInitrd(ctx context.Context, path, root, release string) error {
	dir, err := os.MkdirTemp("", "initrd")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	t := tree{dir: dir}
	t.embed("init", "initrd-init")
	t.copy("busybox", filepath.Join(root, "usr/bin/busybox"))
	t.copy("virtio_blk.ko.xz", filepath.Join(root, "usr/lib/modules", release, "kernel/drivers/block/virtio_blk.ko.xz"))
	if t.err != nil {
		return t.err
	}
	pack := exec.CommandContext(ctx, "sh", "-c", "ls | cpio --create --format=newc --quiet")
	pack.Dir = dir
	archive, err := pack.Output()
	if err != nil {
		return fmt.Errorf("run cpio: %w", err)
	}
	return os.WriteFile(path, archive, 0o600)
}

func addToRoot(opts Options) error {
	kubeconfig, err := clientcmd.LoadFromFile(opts.Kubeconfig)
	if err != nil {
		return err
	}
	// The kubelet has only a node's permissions.
	current := kubeconfig.Contexts[kubeconfig.CurrentContext]
	kubeconfig.AuthInfos[current.AuthInfo].Impersonate = "system:node:" + Node
	kubeconfig.AuthInfos[current.AuthInfo].ImpersonateGroups = []string{user.NodesGroup}
	asNode, err := clientcmd.Write(*kubeconfig)
	if err != nil {
		return err
	}
	t := tree{dir: opts.Root, err: os.RemoveAll(filepath.Join(opts.Root, "images"))}
	t.embed("etc/node/rc", "rc")
	t.embed("etc/node/kubelet.yaml", "kubelet.yaml")
	t.embed("etc/containerd/config.toml", "containerd.toml")
	t.embed("etc/cni/net.d/pods.conflist", "pods.conflist")
	t.write("etc/node/ca.crt", kubeconfig.Clusters[current.Cluster].CertificateAuthorityData)
	t.write("etc/node/kubeconfig", asNode)
	t.write("etc/node/env", fmt.Appendf(nil,
		"export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/opt/busybox\nNODE=%s\nADDRESS=%s/24\nGATEWAY=%s\nRESERVED_CPUS=%s\n",
		Node, address, gateway, reservedCPUs))
	t.write("etc/inittab", []byte("::sysinit:/etc/node/rc\n"))
	t.write("etc/passwd", []byte("root:x:0:0::/:/bin/sh\n"))
	t.write("etc/group", []byte("root:x:0:\n"))
	t.write("etc/hosts", []byte("127.0.0.1 localhost\n"))
	t.write("etc/resolv.conf", nil)
	t.write("etc/machine-id", fmt.Appendf(nil, "%032x\n", 1))
	for name, path := range opts.Programs {
		t.copy("usr/local/bin/"+name, path)
	}
	for _, path := range opts.Images {
		t.copy("images/"+filepath.Base(path), path)
	}
	return t.err
}

// tree writes executable files under a directory. After its first error, it does nothing.
type tree struct {
	dir string
	err error
}

func (t *tree) write(name string, content []byte) {
	path := filepath.Join(t.dir, name)
	if t.err == nil {
		t.err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if t.err == nil {
		// The name may be a link to a file of this machine.
		t.err = os.RemoveAll(path)
	}
	if t.err == nil {
		t.err = os.WriteFile(path, content, 0o755)
	}
}

func (t *tree) copy(name, from string) {
	content, err := os.ReadFile(from)
	t.err = errors.Join(t.err, err)
	t.write(name, content)
}

func (t *tree) embed(name, from string) {
	content, err := files.ReadFile("files/" + from)
	t.err = errors.Join(t.err, err)
	t.write(name, content)
}
