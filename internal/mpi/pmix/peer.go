package pmix

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// socketID, socketQuery and socketReport are the kernel's inet_diag_sockid, inet_diag_req_v2 and
// inet_diag_msg, the last two with their netlink header. See sock_diag(7).
type (
	socketID struct {
		SourcePort, DestinationPort [2]byte
		Source, Destination         [16]byte
		Interface                   uint32
		Cookie                      [2]uint32
	}
	socketQuery struct {
		Header                          unix.NlMsghdr
		Family, Protocol, Extensions, _ uint8
		States                          uint32
		ID                              socketID
	}
	socketReport struct {
		Header                     unix.NlMsghdr
		Family, State, _, _        uint8
		ID                         socketID
		Expires, ReadQueue, Unsent uint32
		UID, Inode                 uint32
	}
)

// PeerUID asks the kernel who owns the other end of a TCP connection within this machine. PMIx
// clients come that way, and the library believes whatever they say of themselves.
func PeerUID(connection int) (uint32, error) {
	near, _ := unix.Getsockname(connection)
	far, _ := unix.Getpeername(connection)
	ours, isOurs := near.(*unix.SockaddrInet4)
	theirs, isTheirs := far.(*unix.SockaddrInet4)
	if !isOurs || !isTheirs {
		return 0, errors.New("the socket is not connected by IPv4")
	}
	query := socketQuery{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, ID: socketID{Cookie: [2]uint32{^uint32(0), ^uint32(0)}}}
	query.Header = unix.NlMsghdr{Len: uint32(binary.Size(query)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(query.ID.SourcePort[:], uint16(theirs.Port))
	binary.BigEndian.PutUint16(query.ID.DestinationPort[:], uint16(ours.Port))
	copy(query.ID.Source[:], theirs.Addr[:])
	copy(query.ID.Destination[:], ours.Addr[:])

	report, err := askKernel(query)
	if err != nil {
		return 0, fmt.Errorf("ask the kernel about a socket, which needs its tcp_diag module: %w", err)
	}
	// A socket that its owner has closed is reported as root's.
	if report.State != unix.BPF_TCP_ESTABLISHED || report.Inode == 0 {
		return 0, errors.New("the other end has closed")
	}
	return report.UID, nil
}

func askKernel(query socketQuery) (report socketReport, err error) {
	kernel, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return report, err
	}
	defer unix.Close(kernel)
	buffer := make([]byte, 1024)
	length, err := binary.Encode(buffer, binary.NativeEndian, query)
	if err != nil {
		return report, err
	}
	if _, err := unix.Write(kernel, buffer[:length]); err != nil {
		return report, err
	}
	if _, err := unix.Read(kernel, buffer); err != nil {
		return report, err
	}
	if _, err = binary.Decode(buffer, binary.NativeEndian, &report); report.Header.Type == unix.NLMSG_ERROR {
		err = unix.Errno(-int32(binary.NativeEndian.Uint32(buffer[unix.SizeofNlMsghdr:])))
	}
	return report, err
}
