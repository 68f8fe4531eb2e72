package profile

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// nodeAddressParam is the rayStartParams key for the address under which other Ray nodes dial a pod.
const nodeAddressParam = "node-ip-address"

var (
	// fixedDomain matches the end of an address such as $(hostname -I | sed 's/\./-/g').ray.ns.svc.cluster.local.
	fixedDomain = regexp.MustCompile(`\.((?:[a-z0-9][-a-z0-9]*\.)*[a-z][-a-z0-9]*)$`)
	// substitution matches the parts of an address that a shell or the kubelet replaces.
	substitution = regexp.MustCompile(`\$\((?:[^()]|\([^()]*\))*\)|\$\{[^}]*\}|` + "`[^`]*`")
	// hostnameCommand matches the commands that print a pod's name. "hostname -i", which prints its IP, is not one.
	hostnameCommand = regexp.MustCompile(`hostname( -f| --fqdn)? *[)` + "`" + `]|\$\{?HOSTNAME`)
)

func (g Group) nodeAddress() string {
	return strings.Trim(g.startParams[nodeAddressParam], `"'`)
}

// advertisedName returns the name that the certificate needs if the group's pods give Ray a DNS name as their
// address. If a shell computes the first label of that name, the result is a wildcard. Otherwise it returns "".
func (g Group) advertisedName() string {
	address := g.nodeAddress()
	if len(validation.IsDNS1123Subdomain(address)) == 0 {
		return address
	}
	match := fixedDomain.FindStringSubmatch(address)
	if match == nil {
		return ""
	}
	// A wildcard stands for one label only.
	varyingPart := strings.TrimSuffix(address, match[0])
	if strings.Contains(substitution.ReplaceAllString(varyingPart, ""), ".") {
		return ""
	}
	return "*." + match[1]
}

// advertisesUnknownName reports whether the group's address is a DNS name that no certificate can cover.
func (g Group) advertisesUnknownName() bool {
	address := g.nodeAddress()
	isName := hostnameCommand.MatchString(address) || fixedDomain.MatchString(address)
	return isName && g.advertisedName() == ""
}
