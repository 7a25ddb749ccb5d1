package packages

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

var (
	// imagePackage matches apt's package of one kernel. Its group is the release.
	imagePackage = regexp.MustCompile(`^linux-image-(?:unsigned-)?(\d.*?)(?:-unsigned)?$`)
	// leadingNumbers matches a version up to its first letter, and has that without the epoch as its group.
	leadingNumbers = regexp.MustCompile(`^(?:\d+:)?([\d.-]*)`)
)

func pinsKernel(p v1alpha1.PackageState) bool {
	return desired.IsKernelPackage(p.Name) && p.Version != ""
}

// tellOfLaterKernels finds the pinned kernels that are installed and do not boot. A line for one
// image only asks that it be there.
func tellOfLaterKernels(ctx context.Context, d *draft.Draft) error {
	pins := slices.DeleteFunc(slices.Clone(d.Want.Packages), func(p v1alpha1.PackageState) bool {
		return !pinsKernel(p) || imagePackage.MatchString(p.Name)
	})
	if len(pins) == 0 {
		return nil
	}
	mgr, err := managerOf(d.Machine)
	if err != nil {
		return err
	}
	have, _, err := survey(ctx, mgr, d.Machine)
	if err != nil {
		return err
	}
	for _, pin := range pins {
		s := have[pin.Name]
		// dnf makes the kernel that it installed last the default, so only the reboot will tell.
		awaitsBoot := d.Grounded() && len(s.Beside) > 0 && matches(s.Version, pin.Version)
		if awaitsBoot || !s.has(pin.Version) {
			continue
		}
		if later := laterKernel(pin, have, runningRelease(d.Machine)); later != "" {
			d.Unmet(fmt.Sprintf("package %s %s does not boot, since the node has the later %s; remove that, and reboot",
				pin.Name, pin.Version, later))
		}
	}
	return nil
}

// laterKernel names a kernel that the host has beside an installed pin, and that is newer. There is none
// while the pinned one runs, as it does where the boot loader has been told to take it.
func laterKernel(pin v1alpha1.PackageState, have map[string]status, running string) (later string) {
	versions := have[pin.Name].versions()
	pinned := versions[slices.IndexFunc(versions, func(v string) bool { return matches(v, pin.Version) })]
	for _, v := range versions {
		if v == pinned && strings.HasPrefix(running, v[strings.Index(v, ":")+1:]+".") {
			return ""
		} else if slices.Compare(numbersOf(v), numbersOf(pinned)) > 0 {
			later = pin.Name + " " + v
		}
	}
	for _, name := range slices.Sorted(maps.Keys(have)) {
		image := imagePackage.FindStringSubmatch(name)
		if image == nil {
			continue
		}
		if order := compareImage(have[name].Version, pinned); order == 0 && image[1] == running {
			return ""
		} else if order > 0 {
			later = name
		}
	}
	return later
}

// compareImage orders an image's version and a meta package's. In Ubuntu they share only four numbers,
// as in 5.15.0-91.101 and 5.15.0.91.88.
func compareImage(image, meta string) int {
	const shared = 4
	a, b := numbersOf(image), numbersOf(meta)
	n := min(shared, len(a), len(b))
	return slices.Compare(a[:n], b[:n])
}

func numbersOf(version string) (numbers []int) {
	leading := leadingNumbers.FindStringSubmatch(version)[1]
	for field := range strings.FieldsFuncSeq(leading, func(r rune) bool { return r == '.' || r == '-' }) {
		number, _ := strconv.Atoi(field)
		numbers = append(numbers, number)
	}
	return numbers
}
