package admin

import "golang.org/x/sys/unix"

func peerOf(fd int) peer {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return unknownPeer
	}
	return peer{int(cred.Uid), int(cred.Gid)}
}
