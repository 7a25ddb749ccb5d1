package v1alpha1

// Software holds a NodeConfigItem's packages, accounts and trusted certificates.
type Software struct {
	// Package repositories, for apt or dnf. They are in place before packages are installed.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=50
	// +optional
	Repositories []Repository `json:"repositories,omitempty"`

	// Packages, for apt or dnf. Their content is not covered by the commit's signature, and what
	// their scripts do cannot be undone.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=200
	// +optional
	Packages []Package `json:"packages,omitempty"`

	// Certificates for the system's trust store. A change restarts containerd once.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=50
	// +optional
	Certificates []Certificate `json:"certificates,omitempty"`

	// Local users. They are made before the files that they own.
	// +listType=map
	// +listMapKey=username
	// +kubebuilder:validation:MaxItems=200
	// +optional
	Users []User `json:"users,omitempty"`
}

// Repository is one source of packages.
type Repository struct {
	// The repository's name. Its files on the node are called nodeseal-NAME.
	// +kubebuilder:validation:MaxLength=100
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.]*$`
	Name string `json:"name"`
	// An http, https or file URL with no password. apt expands $(ARCH) in it, and dnf its variables, such as $releasever and $basearch.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^(https?://[-A-Za-z0-9._:$\[\]]+|file:)(/([-A-Za-z0-9._~:/@+=%$]|\$\(ARCH\)|\$\{[a-z0-9_]+\})*)?$`
	URL string `json:"url"`
	// The armored OpenPGP public key that signs it. Without one, it must be signed by a key that the node trusts already.
	// +kubebuilder:validation:MaxLength=65536
	// +optional
	Key string `json:"key,omitempty"`
	// For apt: suites such as bookworm, or folders that end in "/". The default is "/", a flat repository.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Suites []RepositoryPart `json:"suites,omitempty"`
	// For apt: components such as main. A suite needs them, and a folder has none.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Components []RepositoryPart `json:"components,omitempty"`
}

// RepositoryPart is a suite or a component of an apt repository.
// +kubebuilder:validation:MaxLength=200
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9./]|\$\(ARCH\))([-A-Za-z0-9_.+~:/]|\$\(ARCH\))*$`
type RepositoryPart string

// Package is one package. An omitted field changes nothing.
// +kubebuilder:validation:XValidation:rule="!(has(self.state) && self.state == 'absent' && has(self.setlock) && self.setlock)",message="an absent package cannot be locked"
type Package struct {
	// The package's own name: not a pattern, a group or something that it provides.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.+]*[A-Za-z0-9_+])?$`
	Name string `json:"name"`
	// The version to upgrade or downgrade to. The epoch and the packager's revision may be left
	// out: "1.34.3" stands for 1.34.3-1.1 too. With none, any installed version will do.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.+~^:]*[A-Za-z0-9_+~])?$`
	// +optional
	Version string `json:"version,omitempty"`
	// The default is present. With absent, version is ignored.
	// +kubebuilder:validation:Enum=present;absent
	// +optional
	State string `json:"state,omitempty"`
	// Whether other upgrades must leave it alone: apt's hold, or dnf's versionlock.
	// +optional
	SetLock *bool `json:"setlock,omitempty"`
	// What else must happen when it is installed, changes version or is removed.
	// +optional
	OnChange *OnChange `json:"onchange,omitempty"`
	// With keep, the package and its lock stay as they are when this entry is deleted.
	// +optional
	OnRemove OnRemove `json:"onremove,omitempty"`
	// Commands around its installation.
	// +optional
	AdHocCmd *InstallCommands `json:"adhoccmd,omitempty"`
}

// InstallCommands run with "sh -c" when a package is installed or changes version, and when their
// own text changes. Their effects cannot be undone.
type InstallCommands struct {
	// Runs before the package manager.
	// +kubebuilder:validation:MaxLength=16384
	// +optional
	PreInstall string `json:"preinstall,omitempty"`
	// Runs after the package manager, before files are written.
	// +kubebuilder:validation:MaxLength=16384
	// +optional
	PostInstall string `json:"postinstall,omitempty"`
	// Whether a failure of preinstall fails the change. The default is true.
	// +optional
	PreInstallMustSucceed *bool `json:"preinstallmustsucceed,omitempty"`
	// Whether a failure of postinstall fails the change. The default is true.
	// +optional
	PostInstallMustSucceed *bool `json:"postinstallmustsucceed,omitempty"`
}

// Certificate is one file of the system's trust store.
// +kubebuilder:validation:XValidation:rule="(has(self.exist) && !self.exist) || has(self.pem) != has(self.url)",message="give pem or url"
// +kubebuilder:validation:XValidation:rule="!has(self.sha256) || has(self.url)",message="sha256 needs url"
type Certificate struct {
	// The file's name. ".crt" is added if it lacks it.
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][-A-Za-z0-9_.]*$`
	Name string `json:"name"`
	// With false the file is removed from the store, and the other fields are ignored.
	// +optional
	Exist *bool `json:"exist,omitempty"`
	// One or more certificates. A private key is refused.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=262144
	// +optional
	PEM string `json:"pem,omitempty"`
	// Where each node gets it, once: an http or https URL of a PEM or DER file, or host:port for the
	// last certificate of the chain that a TLS server presents. All but https need sha256.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^(https?://[-A-Za-z0-9._:\[\]]+(/[!-~]*)?|([A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9a-fA-F:]+\]):[0-9]{1,5})$`
	// +optional
	URL string `json:"url,omitempty"`
	// The SHA-256 of the file, or the fingerprint of the one certificate to take from url.
	// +kubebuilder:validation:Pattern=`^([0-9a-fA-F]{64}|([0-9a-fA-F]{2}:){31}[0-9a-fA-F]{2})$`
	// +kubebuilder:validation:MaxLength=95
	// +optional
	SHA256 string `json:"sha256,omitempty"`
}

// User is one local account. A user who exists is changed only in the fields that are given.
type User struct {
	// The user's name.
	Username AccountName `json:"username"`
	// The user's number. By default the node picks one.
	// +kubebuilder:validation:Minimum=1
	// +optional
	UID int32 `json:"uid,omitempty"`
	// The primary group, made if it is missing. A new user's default is a group of the same name.
	// +optional
	Group AccountName `json:"group,omitempty"`
	// Groups to join, made if they are missing. Other memberships stay.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Groups []AccountName `json:"groups,omitempty"`
	// The login shell. A new user with nologin or false, and no sshkeys, is a system account with no home made.
	// +optional
	Shell AccountPath `json:"shell,omitempty"`
	// The home folder. It is never moved or deleted.
	// +optional
	Home AccountPath `json:"home,omitempty"`
	// Lines for ~/.ssh/authorized_keys. Other lines there stay.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	SSHKeys []SSHKey `json:"sshkeys,omitempty"`
	// With false the account is deleted, and the other fields are ignored.
	// +optional
	Exist *bool `json:"exist,omitempty"`
}

// AccountName is the name of a user or group. It is not a number.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^[A-Za-z_][-A-Za-z0-9_.]*$`
type AccountName string

// AccountPath is an absolute path that can stand in /etc/passwd.
// +kubebuilder:validation:MaxLength=256
// +kubebuilder:validation:Pattern=`^/[^\x00-\x20\x7f:]*$`
type AccountPath string

// SSHKey is one line of an authorized_keys file.
// +kubebuilder:validation:MaxLength=8192
type SSHKey string

// SoftwareState is a node's packages, accounts and trusted certificates.
type SoftwareState struct {
	// Package repositories.
	// +listType=atomic
	// +optional
	Repositories []Repository `json:"repositories,omitempty"`
	// Packages.
	// +listType=atomic
	// +optional
	Packages []PackageState `json:"packages,omitempty"`
	// Files of the trust store.
	// +listType=atomic
	// +optional
	Certificates []CertificateState `json:"certificates,omitempty"`
	// Local users.
	// +listType=atomic
	// +optional
	Users []UserState `json:"users,omitempty"`
}

// PackageState is one package.
type PackageState struct {
	// The package's name.
	Name string `json:"name"`
	// Its version, if not any will do.
	// +optional
	Version string `json:"version,omitempty"`
	// It must not be installed.
	// +optional
	Absent bool `json:"absent,omitempty"`
	// Whether it is locked, unless that is left as the host has it.
	// +optional
	Lock *bool `json:"lock,omitempty"`
	// It stays as it is when it is no longer wanted.
	// +optional
	Keep bool `json:"keep,omitempty"`
	// What a change needs. Unit names have their suffix, and are sorted.
	// +optional
	OnChange *OnChange `json:"onchange,omitempty"`
	// What runs before it is installed.
	// +optional
	PreInstall InstallCommand `json:"preinstall,omitzero"`
	// What runs after it is installed.
	// +optional
	PostInstall InstallCommand `json:"postinstall,omitzero"`
}

// InstallCommand is one of InstallCommands.
type InstallCommand struct {
	// Text for "sh -c".
	Command string `json:"command"`
	// Its failure fails nothing.
	// +optional
	MayFail bool `json:"mayfail,omitempty"`
}

// CertificateState is one file of the trust store: PEM, URL or Absent.
type CertificateState struct {
	// The file's name, with its suffix.
	Name string `json:"name"`
	// The file must not be there.
	// +optional
	Absent bool `json:"absent,omitempty"`
	// The certificates, with nothing around them.
	// +optional
	PEM string `json:"pem,omitempty"`
	// Where the node gets them.
	// +optional
	URL string `json:"url,omitempty"`
	// What URL must give, in lower case with no colons.
	// +optional
	SHA256 string `json:"sha256,omitempty"`
}

// UserState is one local account. An empty field is left as the host has it.
type UserState struct {
	// The user's name.
	Name string `json:"name"`
	// The account must not exist.
	// +optional
	Absent bool `json:"absent,omitempty"`
	// The user's number.
	// +optional
	UID int32 `json:"uid,omitempty"`
	// The primary group.
	// +optional
	Group string `json:"group,omitempty"`
	// Groups that the user is in, sorted.
	// +listType=atomic
	// +optional
	Groups []string `json:"groups,omitempty"`
	// The login shell.
	// +optional
	Shell string `json:"shell,omitempty"`
	// The home folder.
	// +optional
	Home string `json:"home,omitempty"`
	// Lines of authorized_keys, sorted.
	// +listType=atomic
	// +optional
	SSHKeys []string `json:"sshkeys,omitempty"`
}
