package admin

import "golang.org/x/sys/unix"

func peerOf(fd int) peer {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil || cred.Ngroups < 1 {
		return unknownPeer
	}
	return peer{int(cred.Uid), int(cred.Groups[0])}
}
