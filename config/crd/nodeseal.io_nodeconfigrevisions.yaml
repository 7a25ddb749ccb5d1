---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeconfigrevisions.nodeseal.io
spec:
  group: nodeseal.io
  names:
    categories:
    - nodeseal
    kind: NodeConfigRevision
    listKind: NodeConfigRevisionList
    plural: nodeconfigrevisions
    shortNames:
    - ncr
    singular: nodeconfigrevision
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.annotations.nodeseal\.io/commit
      name: Commit
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeConfigRevision is one desired state, named by its digest
          and shared by like nodes.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              NodeState is all that a node must have, and nothing about where it came from. Every list is
              sorted by its key. Its JSON is what a digest covers, so a new field must be omitted when empty,
              and no field may move or be renamed: else an upgrade would give every node a turn.
            properties:
              certificates:
                description: Files of the trust store.
                items:
                  description: 'CertificateState is one file of the trust store: PEM,
                    URL or Absent.'
                  properties:
                    absent:
                      description: The file must not be there.
                      type: boolean
                    name:
                      description: The file's name, with its suffix.
                      type: string
                    pem:
                      description: The certificates, with nothing around them.
                      type: string
                    sha256:
                      description: What URL must give, in lower case with no colons.
                      type: string
                    url:
                      description: Where the node gets them.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              checks:
                description: Health checks.
                items:
                  description: 'CheckState is one health check: HTTP or Command.'
                  properties:
                    command:
                      description: A command for "sh -c" that must exit 0.
                      type: string
                    http:
                      description: A URL that must answer GET with a 2xx status.
                      type: string
                    name:
                      description: The name that a failure reports.
                      type: string
                    timeout:
                      description: How long the check may take to pass, unless that
                        is the default of 30s.
                      maxLength: 20
                      pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              componentargs:
                description: Flags of the control plane's static pods.
                items:
                  description: ComponentArgState is one flag of one static pod.
                  properties:
                    component:
                      description: The pod's name, such as kube-apiserver.
                      type: string
                    keep:
                      description: It stays when it is no longer wanted.
                      type: boolean
                    name:
                      description: The flag without its leading dashes.
                      type: string
                    values:
                      description: The flag is given once for each. With none, it
                        is taken out.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - component
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              componentvolumes:
                description: Volumes of the control plane's static pods.
                items:
                  description: ComponentVolumeState is one volume of one static pod.
                  properties:
                    component:
                      description: The pod's name, such as kube-apiserver.
                      type: string
                    hostpath:
                      description: A clean path on the node.
                      type: string
                    keep:
                      description: It stays when it is no longer wanted.
                      type: boolean
                    mountpath:
                      description: A clean path in the container.
                      type: string
                    name:
                      description: The volume's name.
                      type: string
                    readonly:
                      description: Whether the mount is read-only.
                      type: boolean
                  required:
                  - component
                  - hostpath
                  - mountpath
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              containerd:
                description: Keys of containerd's config.toml, at their paths in version
                  3. They go on top likewise.
                items:
                  description: KeyState is one key in a file that others write too.
                  properties:
                    path:
                      description: The names of the maps that hold the key, then its
                        own.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    value:
                      description: A scalar or a list, as canonical JSON.
                      type: string
                  required:
                  - path
                  - value
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              containerdscripts:
                description: The scripts of ContainerdConfigs.
                items:
                  description: ContainerdScript is a script for the node.
                  properties:
                    args:
                      description: The script's arguments.
                      items:
                        description: Argument is one argument of a program.
                        maxLength: 65536
                        pattern: ^[^\x00]*$
                        type: string
                      maxItems: 100
                      type: array
                      x-kubernetes-list-type: atomic
                    content:
                      description: The script's text, taken literally.
                      maxLength: 262144
                      minLength: 1
                      type: string
                    interpreter:
                      description: The program that reads the script. The default
                        is /bin/bash.
                      maxLength: 1024
                      pattern: ^[A-Za-z0-9_/][-A-Za-z0-9_./+]*$
                      type: string
                    path:
                      description: A script on the node, used if there is no content.
                      maxLength: 1024
                      pattern: ^/[^\x00-\x1f\x7f]+$
                      type: string
                      x-kubernetes-validations:
                      - message: a path may not contain ..
                        rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                  type: object
                  x-kubernetes-validations:
                  - message: give content or path
                    rule: has(self.content) || has(self.path)
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              directives:
                description: Lines of the two services' units.
                items:
                  description: DirectiveState is all the lines of a unit that have
                    one name.
                  properties:
                    name:
                      description: The directive, such as Restart.
                      type: string
                    section:
                      description: Unit, Service or Install.
                      type: string
                    unit:
                      description: The unit's name, with its suffix.
                      type: string
                    values:
                      description: A value for each line.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  - section
                  - unit
                  - values
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              files:
                description: Whole paths, those of unit files and drop-ins included.
                items:
                  description: FileState is one path. An empty Mode, Owner or Group
                    is the original's, or the default for a new path.
                  properties:
                    content:
                      description: The file's bytes.
                      format: byte
                      type: string
                    group:
                      description: A group's name or number.
                      type: string
                    inheritedmode:
                      description: The mode lets others read, and was chosen for other
                        content. A download that proves to hold a credential gets
                        0600.
                      type: boolean
                    keep:
                      description: The path stays as it is when a later state no longer
                        has it.
                      type: boolean
                    kind:
                      description: What must be there.
                      enum:
                      - content
                      - attributes
                      - directory
                      - symlink
                      - absent
                      type: string
                    mode:
                      description: Four octal digits.
                      type: string
                    onchange:
                      description: What a change needs. Unit names have their suffix,
                        and are sorted.
                      properties:
                        command:
                          description: A command for "sh -c" on the node. It also
                            runs when its own text changes. Its effects cannot be
                            undone.
                          maxLength: 16384
                          type: string
                        drain:
                          description: Drain the node first.
                          type: boolean
                        reboot:
                          description: Drain the node first, and reboot it afterwards.
                          type: boolean
                        reload:
                          description: Units to reload.
                          items:
                            description: UnitName is a systemd unit. With no suffix
                              it is a service.
                            maxLength: 200
                            pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$
                            type: string
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: atomic
                        restart:
                          description: 'Units to restart, or control-plane components:
                            kube-apiserver, kube-controller-manager, kube-scheduler,
                            etcd.'
                          items:
                            description: UnitName is a systemd unit. With no suffix
                              it is a service.
                            maxLength: 200
                            pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$
                            type: string
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    owner:
                      description: A user's name or number.
                      type: string
                    path:
                      description: An absolute, clean path.
                      type: string
                    secret:
                      description: The Secret whose value is the bytes, in place of
                        content.
                      properties:
                        copy:
                          description: The copy of the value that agents may read,
                            as namespace/name. It changes with the value, and tells
                            nothing of it.
                          type: string
                        key:
                          description: The key in its data. With none, the value is
                            the Authorization header that the Secret's credentials
                            make.
                          type: string
                        name:
                          description: The Secret's name.
                          type: string
                        sha256:
                          description: The SHA-256 that the value must have, if Git
                            gives one.
                          type: string
                      required:
                      - name
                      type: object
                    sha256:
                      description: The SHA-256 of what url gives.
                      type: string
                    substitute:
                      description: The content holds ${...}, which the node replaces.
                      type: boolean
                    target:
                      description: The link's target.
                      type: string
                    url:
                      description: Where to download the bytes from, in place of content.
                      type: string
                  required:
                  - kind
                  - path
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              format:
                description: The version of this format.
                format: int32
                minimum: 1
                type: integer
              kernelArgs:
                description: Kernel arguments, in the order of the command line.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              kubecerts:
                description: When kubeadm's certificates are renewed.
                properties:
                  renewbefore:
                    description: |-
                      How long before the first of them expires they are all renewed, such as "720h". A renewal
                      restarts the control plane's components, and is not repeated until half the new lifetime has passed.
                    maxLength: 20
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                    type: string
                    x-kubernetes-validations:
                    - message: must be at least 1h
                      rule: duration(self) >= duration('1h')
                required:
                - renewbefore
                type: object
              kubelet:
                description: Keys of the KubeletConfiguration. They go on top of the
                  file, even if files gives its content.
                items:
                  description: KeyState is one key in a file that others write too.
                  properties:
                    path:
                      description: The names of the maps that hold the key, then its
                        own.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    value:
                      description: A scalar or a list, as canonical JSON.
                      type: string
                  required:
                  - path
                  - value
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              kubeletargs:
                description: Flags that follow the kubelet's own.
                items:
                  description: KubeletArgState is one flag of the kubelet.
                  properties:
                    name:
                      description: The flag, with no dashes in front.
                      type: string
                    value:
                      description: Its value.
                      type: string
                  required:
                  - name
                  - value
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              kubeletruns:
                description: What each KubeletConfig runs on the node.
                items:
                  description: KubeletRunState is what one KubeletConfig runs on the
                    node.
                  properties:
                    commands:
                      description: Its commands.
                      items:
                        description: KubeletCommand is a program and its arguments.
                          No shell reads them.
                        properties:
                          args:
                            description: Its arguments.
                            items:
                              description: Argument is one argument of a program.
                              maxLength: 65536
                              pattern: ^[^\x00]*$
                              type: string
                            maxItems: 100
                            type: array
                            x-kubernetes-list-type: atomic
                          command:
                            description: The program's path, or its name in the usual
                              folders.
                            maxLength: 1024
                            pattern: ^[^-\x00][^\x00]*$
                            type: string
                          workingDir:
                            description: The folder that it runs in. The default is
                              /.
                            maxLength: 1024
                            pattern: ^[/$][^\x00]*$
                            type: string
                        required:
                        - command
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    digest:
                      description: A digest of the object's settings. All runs again
                        when it changes.
                      type: string
                    expressions:
                      description: The commands of its ${EXPR|command|END}, sorted.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - digest
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              modules:
                description: Kernel modules, with "_" for "-" in their names.
                items:
                  description: ModuleState is one kernel module.
                  properties:
                    autoload:
                      description: Whether it is loaded.
                      type: boolean
                    blacklist:
                      description: Whether it is forbidden.
                      type: boolean
                    name:
                      description: The module's name.
                      type: string
                    options:
                      description: Its parameters, each as name or name=value.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              packages:
                description: Packages.
                items:
                  description: PackageState is one package.
                  properties:
                    absent:
                      description: It must not be installed.
                      type: boolean
                    keep:
                      description: It stays as it is when it is no longer wanted.
                      type: boolean
                    lock:
                      description: Whether it is locked, unless that is left as the
                        host has it.
                      type: boolean
                    name:
                      description: The package's name.
                      type: string
                    onchange:
                      description: What a change needs. Unit names have their suffix,
                        and are sorted.
                      properties:
                        command:
                          description: A command for "sh -c" on the node. It also
                            runs when its own text changes. Its effects cannot be
                            undone.
                          maxLength: 16384
                          type: string
                        drain:
                          description: Drain the node first.
                          type: boolean
                        reboot:
                          description: Drain the node first, and reboot it afterwards.
                          type: boolean
                        reload:
                          description: Units to reload.
                          items:
                            description: UnitName is a systemd unit. With no suffix
                              it is a service.
                            maxLength: 200
                            pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$
                            type: string
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: atomic
                        restart:
                          description: 'Units to restart, or control-plane components:
                            kube-apiserver, kube-controller-manager, kube-scheduler,
                            etcd.'
                          items:
                            description: UnitName is a systemd unit. With no suffix
                              it is a service.
                            maxLength: 200
                            pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$
                            type: string
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    postinstall:
                      description: What runs after it is installed.
                      properties:
                        command:
                          description: Text for "sh -c".
                          type: string
                        mayfail:
                          description: Its failure fails nothing.
                          type: boolean
                      required:
                      - command
                      type: object
                    preinstall:
                      description: What runs before it is installed.
                      properties:
                        command:
                          description: Text for "sh -c".
                          type: string
                        mayfail:
                          description: Its failure fails nothing.
                          type: boolean
                      required:
                      - command
                      type: object
                    version:
                      description: Its version, if not any will do.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              registries:
                description: hosts.toml files.
                items:
                  description: RegistryState is the hosts.toml of one registry. Its
                    folder depends on the host's config_path.
                  properties:
                    hoststoml:
                      description: The file's text.
                      type: string
                    name:
                      description: The registry as image names write it.
                      type: string
                    private:
                      description: 'The text holds headers, which may be credentials:
                        only root may read it, and it is never shown.'
                      type: boolean
                    secrets:
                      description: The Secrets whose credentials the node puts into
                        the text.
                      items:
                        description: SecretState stands for a value that no revision
                          may hold.
                        properties:
                          copy:
                            description: The copy of the value that agents may read,
                              as namespace/name. It changes with the value, and tells
                              nothing of it.
                            type: string
                          key:
                            description: The key in its data. With none, the value
                              is the Authorization header that the Secret's credentials
                              make.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                          sha256:
                            description: The SHA-256 that the value must have, if
                              Git gives one.
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - hoststoml
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              repositories:
                description: Package repositories.
                items:
                  description: Repository is one source of packages.
                  properties:
                    components:
                      description: 'For apt: components such as main. A suite needs
                        them, and a folder has none.'
                      items:
                        description: RepositoryPart is a suite or a component of an
                          apt repository.
                        maxLength: 200
                        pattern: ^([A-Za-z0-9./]|\$\(ARCH\))([-A-Za-z0-9_.+~:/]|\$\(ARCH\))*$
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    key:
                      description: The armored OpenPGP public key that signs it. Without
                        one, it must be signed by a key that the node trusts already.
                      maxLength: 65536
                      type: string
                    name:
                      description: The repository's name. Its files on the node are
                        called nodeseal-NAME.
                      maxLength: 100
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                      type: string
                    suites:
                      description: 'For apt: suites such as bookworm, or folders that
                        end in "/". The default is "/", a flat repository.'
                      items:
                        description: RepositoryPart is a suite or a component of an
                          apt repository.
                        maxLength: 200
                        pattern: ^([A-Za-z0-9./]|\$\(ARCH\))([-A-Za-z0-9_.+~:/]|\$\(ARCH\))*$
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    url:
                      description: An http, https or file URL with no password. apt
                        expands $(ARCH) in it, and dnf its variables, such as $releasever
                        and $basearch.
                      maxLength: 1024
                      pattern: ^(https?://[-A-Za-z0-9._:$\[\]]+|file:)(/([-A-Za-z0-9._~:/@+=%$]|\$\(ARCH\)|\$\{[a-z0-9_]+\})*)?$
                      type: string
                  required:
                  - name
                  - url
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              swap:
                description: Whether swap is on.
                type: boolean
              sysctl:
                additionalProperties:
                  type: string
                description: Kernel parameters by dotted name.
                type: object
              sysfs:
                description: Attributes under /sys.
                items:
                  description: SysfsState is one attribute, or all that match a pattern.
                  properties:
                    path:
                      description: The absolute path.
                      type: string
                    value:
                      description: The text to write.
                      type: string
                  required:
                  - path
                  - value
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              timeServers:
                description: Time servers, in order.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              timezone:
                description: The time zone.
                type: string
              units:
                description: The state of systemd units.
                items:
                  description: UnitState is the state of one systemd unit. A field
                    that is not set is left as the host has it.
                  properties:
                    active:
                      description: Whether it runs.
                      type: boolean
                    enabled:
                      description: Whether it starts at boot.
                      type: boolean
                    masked:
                      description: Whether it is masked.
                      type: boolean
                    name:
                      description: The unit's name, with its suffix.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              users:
                description: Local users.
                items:
                  description: UserState is one local account. An empty field is left
                    as the host has it.
                  properties:
                    absent:
                      description: The account must not exist.
                      type: boolean
                    group:
                      description: The primary group.
                      type: string
                    groups:
                      description: Groups that the user is in, sorted.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    home:
                      description: The home folder.
                      type: string
                    name:
                      description: The user's name.
                      type: string
                    shell:
                      description: The login shell.
                      type: string
                    sshkeys:
                      description: Lines of authorized_keys, sorted.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    uid:
                      description: The user's number.
                      format: int32
                      type: integer
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            required:
            - format
            type: object
            x-kubernetes-validations:
            - message: a revision is immutable
              rule: self == oldSelf
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
