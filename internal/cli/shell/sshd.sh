# Serves one SSH connection on standard input and output, as the user, inside the job.
fail() {
  printf 'quad: error: %s: %s\n' "$SLURMD_NODENAME" "$1" >&2
  exit 1
}
sshd=$(PATH=/usr/sbin:/usr/local/sbin:$PATH command -v sshd) || fail "there is no sshd; ask an administrator to install the OpenSSH server, which need not run"
keys=$HOME/.ssh/authorized_keys
[ -s "$keys" ] || fail "$keys is empty or missing; put your public key in it"

# One host key serves all of the user's jobs, so that clients recognise each of them.
host_key=$HOME/.ssh/quad_host_key
if [ ! -e "$host_key" ]; then
  fresh=$(mktemp -d "$host_key.XXXXXX") || fail "cannot write to $HOME/.ssh"
  ssh-keygen -q -t ed25519 -N '' -C quad -f "$fresh/key" </dev/null >&2 && mv -n "$fresh/key" "$host_key" 2>/dev/null
  rm -r "$fresh"
  [ -e "$host_key" ] || fail "cannot make $host_key"
fi

# sshd starts sessions with a fresh environment, which would not know its job or GPUs.
wanted='SLURM[A-Z0-9_]*|QUAD_[A-Z_]*|[A-Z]*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|TMPDIR|OMP_NUM_THREADS'
variables=$(env | grep -E "^($wanted)=[^\"\\\\]*\$" | sed 's/.*/"&"/' | tr '\n' ' ')

exec "$sshd" -i -e -f /dev/null -h "$host_key" -o LogLevel=ERROR -o "AuthorizedKeysFile \"$keys\"" \
  -o AuthenticationMethods=publickey -o "AllowUsers $(id -un)" -o UsePAM=no -o PrintLastLog=no \
  -o 'Subsystem sftp internal-sftp' -o "SetEnv $variables"
