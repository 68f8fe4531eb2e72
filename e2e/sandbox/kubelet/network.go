package kubelet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
)

const (
	// MaxNodes is how many addresses of a sandbox's range are for nodes.
	MaxNodes = 8000
	firstPod = 8192
	// claimPort is held on the range's first address, to keep other sandboxes out of it.
	claimPort = 7468
)

// network is one /16.
type network struct {
	first, second byte
	mu            sync.Mutex
	next          int
	inUse         map[string]bool
}

func claimNetwork(ctx context.Context, given netip.Prefix) (*network, error) {
	if given.IsValid() {
		bytes := given.Addr().As4()
		return &network{first: bytes[0], second: bytes[1], inUse: map[string]bool{}}, nil
	}
	for second := byte(64); second < 255; second++ {
		n := &network{first: 127, second: second, inUse: map[string]bool{}}
		claim, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(n.address(1), claimPort).String())
		if err == nil {
			context.AfterFunc(ctx, func() { _ = claim.Close() })
			return n, nil
		}
	}
	return nil, errors.New("no free range of loopback addresses; the sandbox needs Linux, where all of 127.0.0.0/8 is local")
}

func (n *network) address(index int) netip.Addr {
	return netip.AddrFrom4([4]byte{n.first, n.second, byte(index >> 8), byte(index)})
}

func (n *network) node(i int) string { return n.address(2 + i).String() }

func (n *network) allocate() (string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	const size = 1<<16 - 1 - firstPod
	for range size {
		ip := n.address(firstPod + n.next).String()
		n.next = (n.next + 1) % size
		if !n.inUse[ip] {
			n.inUse[ip] = true
			return ip, nil
		}
	}
	return "", errors.New("out of pod addresses")
}

func (n *network) free(ip string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.inUse, ip)
}
