package launch

import (
	"net/netip"
	"syscall"
)

// ownAddress is the first IPv4 address by which other machines may reach this one,
// or empty. Package net would tell, at a cost to the start-up of every command.
func ownAddress() string {
	table, _ := syscall.NetlinkRIB(syscall.RTM_GETADDR, syscall.AF_INET) // a failure lists nothing
	messages, _ := syscall.ParseNetlinkMessage(table)
	for _, m := range messages {
		attributes, _ := syscall.ParseNetlinkRouteAttr(&m)
		for _, a := range attributes {
			if address, ok := netip.AddrFromSlice(a.Value); ok && a.Attr.Type == syscall.IFA_LOCAL && address.IsGlobalUnicast() {
				return address.String()
			}
		}
	}
	return ""
}
