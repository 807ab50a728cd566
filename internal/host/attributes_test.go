package host

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestCopyAttributesPassesOverOnlyALabelThatTheFileSystemFixes(t *testing.T) {
	copyWith := func(refused string, answer error) (copied []string, err error) {
		err = copyAttributes("security.selinux\x00security.ima\x00user.note\x00", func(key string) error {
			if key == refused {
				return answer
			}
			copied = append(copied, key)
			return nil
		})
		return copied, err
	}
	copied, err := copyWith("security.selinux", unix.EOPNOTSUPP)
	require.NoError(t, err)
	assert.Equal(t, []string{"user.note"}, copied)

	_, err = copyWith("security.selinux", unix.EACCES)
	require.ErrorIs(t, err, unix.EACCES)
	_, err = copyWith("user.note", unix.EOPNOTSUPP)
	require.ErrorContains(t, err, "user.note")
}
