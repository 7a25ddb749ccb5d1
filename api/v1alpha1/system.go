package v1alpha1

// System holds the settings of a node's kernel and clock.
type System struct {
	// Kernel modules to load, to forbid or to give options. They are loaded before sysctls are set.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=200
	// +optional
	KernelModules []KernelModule `json:"kernelmodules,omitempty"`

	// Arguments for the kernel's command line, one to an entry. Order and repeats are kept. A change
	// needs a reboot. Where GRUB can do so, it is tried for one boot; elsewhere a kernel that does not boot stays down.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	KernelArgs []KernelArg `json:"kernelargs,omitempty"`

	// Attributes under /sys, set live and again at each boot.
	// +optional
	Sysfs *Sysfs `json:"sysfs,omitempty"`

	// Time servers and the time zone.
	// +optional
	NTP *NTP `json:"ntp,omitempty"`

	// Whether the node swaps.
	// +optional
	Swap *Swap `json:"swap,omitempty"`
}

// KernelModule is one loadable module.
// +kubebuilder:validation:XValidation:rule="!(has(self.blacklist) && self.blacklist && (has(self.options) || (has(self.autoload) && self.autoload)))",message="a blacklisted module cannot have autoload or options"
type KernelModule struct {
	// The module's name as lsmod prints it, not an alias. "-" and "_" are the same.
	// +kubebuilder:validation:MaxLength=55
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][-A-Za-z0-9_]*$`
	Name string `json:"name"`
	// Load it now and at each boot. The default is false.
	// +optional
	Autoload bool `json:"autoload,omitempty"`
	// Keep it from being loaded, by name too. If it is loaded it is unloaded, or if it is in use the
	// node reboots. The default is false.
	// +optional
	Blacklist bool `json:"blacklist,omitempty"`
	// Parameters as modprobe takes them, such as "nested=1 ept=0". If the module is loaded with
	// others, the node reboots.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^ *[A-Za-z0-9_][-A-Za-z0-9_.]*(=[-A-Za-z0-9_.,:/=@+%]*)?( +[A-Za-z0-9_][-A-Za-z0-9_.]*(=[-A-Za-z0-9_.,:/=@+%]*)?)* *$`
	// +optional
	Options string `json:"options,omitempty"`
}

// KernelArg is one argument, as name or name=value. It cannot hold what a boot loader would interpret:
// spaces, quotes, "$", ";" and the like.
// +kubebuilder:validation:MaxLength=512
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][-A-Za-z0-9_.]*(=[-A-Za-z0-9_.,:/=@+%^!]*)?$`
type KernelArg string

// Sysfs holds attributes under /sys.
type Sysfs struct {
	// Values by path, with or without /sys/ in front: kernel/mm/transparent_hugepage/enabled.
	// A "*" stands for any text inside one part of a path.
	// +kubebuilder:validation:MaxProperties=200
	// +optional
	Param map[string]SysfsValue `json:"param,omitempty"`
}

// SysfsValue is one line of text. Of a choice that reads "[always] madvise never", it is one word.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=1024
// +kubebuilder:validation:Pattern=`^[^\x00-\x1f\x7f]*$`
type SysfsValue string

// NTP is a node's clock. An omitted field changes nothing.
type NTP struct {
	// The time servers of chrony or systemd-timesyncd, in place of those that the host names.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Servers []TimeServer `json:"servers,omitempty"`
	// An IANA time zone, such as Europe/Berlin or UTC.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Za-z][-A-Za-z0-9_+]*(/[A-Za-z0-9][-A-Za-z0-9_+]*)*$`
	// +optional
	Timezone string `json:"timezone,omitempty"`
}

// TimeServer is a host name or an IP address, with no port.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9][-A-Za-z0-9_.]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)$`
type TimeServer string

// Swap says whether a node swaps.
type Swap struct {
	// With false, all swap is off, now and at each boot. With true, the swap that the host has set up
	// is on; none is made. Omitted, nothing changes.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
}

// SystemState is the part of a NodeState that System gives.
type SystemState struct {
	// Kernel modules, with "_" for "-" in their names.
	// +listType=atomic
	// +optional
	Modules []ModuleState `json:"modules,omitempty"`
	// Kernel arguments, in the order of the command line.
	// +listType=atomic
	// +optional
	KernelArgs []string `json:"kernelArgs,omitempty"`
	// Attributes under /sys.
	// +listType=atomic
	// +optional
	Sysfs []SysfsState `json:"sysfs,omitempty"`
	// Time servers, in order.
	// +listType=atomic
	// +optional
	TimeServers *[]string `json:"timeServers,omitempty"`
	// The time zone.
	// +optional
	Timezone *string `json:"timezone,omitempty"`
	// Whether swap is on.
	// +optional
	Swap *bool `json:"swap,omitempty"`
}

// ModuleState is one kernel module.
type ModuleState struct {
	// The module's name.
	Name string `json:"name"`
	// Whether it is loaded.
	// +optional
	Autoload bool `json:"autoload,omitempty"`
	// Whether it is forbidden.
	// +optional
	Blacklist bool `json:"blacklist,omitempty"`
	// Its parameters, each as name or name=value.
	// +listType=atomic
	// +optional
	Options []string `json:"options,omitempty"`
}

// SysfsState is one attribute, or all that match a pattern.
type SysfsState struct {
	// The absolute path.
	Path string `json:"path"`
	// The text to write.
	Value string `json:"value"`
}
