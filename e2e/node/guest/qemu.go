package guest

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

const qemu = "qemu-system-x86_64"

// checkQEMU refuses a version that can run stale code on one CPU while another patches it, which crashes the guest's kernel.
func checkQEMU(ctx context.Context) error {
	out, err := command(ctx, qemu, "--version")
	if err != nil {
		return err
	}
	firstLine, _, _ := strings.Cut(out, "\n")
	found, err := version.ParseGeneric(strings.TrimPrefix(firstLine, "QEMU emulator version "))
	if err != nil {
		return err
	}
	if oldest := version.MajorMinor(8, 1); found.LessThan(oldest) {
		return fmt.Errorf("QEMU is version %s, and must be %s or later", found, oldest)
	}
	return nil
}

func qemuArgs(boot bootFiles) []string {
	// The guest's clock and watchdogs must put up with virtual CPUs that stand still.
	const kernelOptions = "console=ttyS0 quiet panic=-1 mitigations=off norandmaps tsc=reliable no_timer_check nowatchdog " +
		"numa_balancing=disable audit=0 apparmor=0 init_on_alloc=0 cryptomgr.notests rcupdate.rcu_cpu_stall_suppress=1"
	args := []string{
		"-nodefaults", "-no-user-config", "-no-reboot",
		"-display", "none",
		"-serial", "stdio",
		"-machine", "q35",
		"-accel", "tcg,thread=multi,tb-size=1024",
		// The default model has no threads.
		"-cpu", "Nehalem",
		"-smp", fmt.Sprintf("sockets=%d,cores=%d,threads=2", Zones, CPUsPerZone/2),
		"-m", fmt.Sprint(Zones * memoryPerZone),
		"-kernel", boot.kernel,
		"-initrd", boot.initrd,
		"-append", kernelOptions,
		// QEMU splits an option at a single comma.
		"-drive", "format=raw,if=virtio,cache=unsafe,file=" + strings.ReplaceAll(boot.disk, ",", ",,"),
		"-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no",
		"-device", "virtio-net-pci,netdev=net,romfile=",
	}
	for zone := range Zones {
		first := zone * CPUsPerZone
		args = append(args,
			"-object", fmt.Sprintf("memory-backend-ram,id=memory%d,size=%dM", zone, memoryPerZone),
			"-numa", fmt.Sprintf("node,nodeid=%d,cpus=%d-%d,memdev=memory%[1]d", zone, first, first+CPUsPerZone-1),
		)
	}
	return args
}
