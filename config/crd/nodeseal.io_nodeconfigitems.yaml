---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeconfigitems.nodeseal.io
spec:
  group: nodeseal.io
  names:
    categories:
    - nodeseal
    kind: NodeConfigItem
    listKind: NodeConfigItemList
    plural: nodeconfigitems
    shortNames:
    - nci
    singular: nodeconfigitem
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.ready
      name: Ready
      type: boolean
    - jsonPath: .status.selected
      name: Selected
      type: integer
    - jsonPath: .status.updated
      name: Updated
      type: integer
    - jsonPath: .metadata.annotations.nodeseal\.io/commit
      name: Commit
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.labels.nodeseal\.io/source
      name: Source
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeConfigItem sets files, packages, kernel settings, services
          and control-plane flags on the nodes that it selects.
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
            description: NodeConfigItemSpec holds the settings. An omitted block changes
              nothing.
            properties:
              certificates:
                description: Certificates for the system's trust store. A change restarts
                  containerd once.
                items:
                  description: Certificate is one file of the system's trust store.
                  properties:
                    exist:
                      description: With false the file is removed from the store,
                        and the other fields are ignored.
                      type: boolean
                    name:
                      description: The file's name. ".crt" is added if it lacks it.
                      maxLength: 200
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                      type: string
                    pem:
                      description: One or more certificates. A private key is refused.
                      maxLength: 262144
                      minLength: 1
                      type: string
                    sha256:
                      description: The SHA-256 of the file, or the fingerprint of
                        the one certificate to take from url.
                      maxLength: 95
                      pattern: ^([0-9a-fA-F]{64}|([0-9a-fA-F]{2}:){31}[0-9a-fA-F]{2})$
                      type: string
                    url:
                      description: |-
                        Where each node gets it, once: an http or https URL of a PEM or DER file, or host:port for the
                        last certificate of the chain that a TLS server presents. All but https need sha256.
                      maxLength: 2048
                      pattern: ^(https?://[-A-Za-z0-9._:\[\]]+(/[!-~]*)?|([A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9a-fA-F:]+\]):[0-9]{1,5})$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give pem or url
                    rule: (has(self.exist) && !self.exist) || has(self.pem) != has(self.url)
                  - message: sha256 needs url
                    rule: '!has(self.sha256) || has(self.url)'
                maxItems: 50
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              checks:
                description: More health checks for every transaction on the node.
                items:
                  description: Check is a health check that runs on the node.
                  properties:
                    command:
                      description: A command for "sh -c" that must exit 0.
                      maxLength: 16384
                      minLength: 1
                      type: string
                    http:
                      description: A URL that must answer GET with a 2xx status.
                      maxLength: 2048
                      pattern: ^https?://\S+$
                      type: string
                    name:
                      description: The name that a failure reports.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                      type: string
                    timeout:
                      description: How long after a change the check may take to pass.
                        The default is 30s, the most 10m.
                      maxLength: 20
                      pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                      type: string
                      x-kubernetes-validations:
                      - message: must be above 0s and at most 10m
                        rule: duration(self) > duration('0s') && duration(self) <=
                          duration('10m')
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give http or command
                    rule: has(self.http) != has(self.command)
                maxItems: 50
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              controlplane:
                description: |-
                  Flags and volumes of the control plane's static pods. They are set in the manifests, and in
                  patch files for kubeadm in /etc/kubernetes/patches.
                properties:
                  apiserver:
                    description: kube-apiserver.
                    properties:
                      args:
                        description: Flags. Each replaces the manifest's flag of that
                          name.
                        items:
                          description: ComponentArg is one flag.
                          properties:
                            exist:
                              description: With false the flag is taken out of the
                                manifest, and its values are ignored.
                              type: boolean
                            name:
                              description: The flag without its leading dashes, such
                                as audit-log-path.
                              maxLength: 100
                              pattern: ^[a-z0-9][-a-z0-9]*$
                              type: string
                            value:
                              description: Its value, which may be empty.
                              maxLength: 4096
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                            values:
                              description: 'In place of value: the flag is repeated
                                with each of these, in order.'
                              items:
                                description: ArgValue is one line of text, which reaches
                                  the component as it is written.
                                maxLength: 4096
                                pattern: ^[^\x00-\x1f\x7f]*$
                                type: string
                              maxItems: 64
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give either value or values
                            rule: (has(self.exist) && !self.exist) || has(self.value)
                              != has(self.values)
                        maxItems: 200
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      onremove:
                        description: What becomes of these flags and volumes when
                          their lines are deleted. The default is restore.
                        enum:
                        - restore
                        - keep
                        type: string
                      volumes:
                        description: Paths of the node that the component sees. Each
                          replaces the manifest's volume of that name.
                        items:
                          description: ComponentVolume mounts a path of the node in
                            a component.
                          properties:
                            hostpath:
                              description: A file or folder on the node. If there
                                is none, the container runtime makes a folder.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                              x-kubernetes-validations:
                              - message: a path may not contain ..
                                rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                            mountpath:
                              description: Where the component sees it. The default
                                is hostpath.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                              x-kubernetes-validations:
                              - message: a path may not contain ..
                                rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                            name:
                              description: The volume's name in the pod.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            readonly:
                              description: Whether the component may only read it.
                              type: boolean
                          required:
                          - hostpath
                          - name
                          type: object
                        maxItems: 50
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                  controllermanager:
                    description: kube-controller-manager.
                    properties:
                      args:
                        description: Flags. Each replaces the manifest's flag of that
                          name.
                        items:
                          description: ComponentArg is one flag.
                          properties:
                            exist:
                              description: With false the flag is taken out of the
                                manifest, and its values are ignored.
                              type: boolean
                            name:
                              description: The flag without its leading dashes, such
                                as audit-log-path.
                              maxLength: 100
                              pattern: ^[a-z0-9][-a-z0-9]*$
                              type: string
                            value:
                              description: Its value, which may be empty.
                              maxLength: 4096
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                            values:
                              description: 'In place of value: the flag is repeated
                                with each of these, in order.'
                              items:
                                description: ArgValue is one line of text, which reaches
                                  the component as it is written.
                                maxLength: 4096
                                pattern: ^[^\x00-\x1f\x7f]*$
                                type: string
                              maxItems: 64
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give either value or values
                            rule: (has(self.exist) && !self.exist) || has(self.value)
                              != has(self.values)
                        maxItems: 200
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      onremove:
                        description: What becomes of these flags and volumes when
                          their lines are deleted. The default is restore.
                        enum:
                        - restore
                        - keep
                        type: string
                      volumes:
                        description: Paths of the node that the component sees. Each
                          replaces the manifest's volume of that name.
                        items:
                          description: ComponentVolume mounts a path of the node in
                            a component.
                          properties:
                            hostpath:
                              description: A file or folder on the node. If there
                                is none, the container runtime makes a folder.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                              x-kubernetes-validations:
                              - message: a path may not contain ..
                                rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                            mountpath:
                              description: Where the component sees it. The default
                                is hostpath.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                              x-kubernetes-validations:
                              - message: a path may not contain ..
                                rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                            name:
                              description: The volume's name in the pod.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            readonly:
                              description: Whether the component may only read it.
                              type: boolean
                          required:
                          - hostpath
                          - name
                          type: object
                        maxItems: 50
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                  etcd:
                    description: etcd, where it is a static pod.
                    properties:
                      args:
                        description: Flags. Each replaces the manifest's flag of that
                          name.
                        items:
                          description: ComponentArg is one flag.
                          properties:
                            exist:
                              description: With false the flag is taken out of the
                                manifest, and its values are ignored.
                              type: boolean
                            name:
                              description: The flag without its leading dashes, such
                                as audit-log-path.
                              maxLength: 100
                              pattern: ^[a-z0-9][-a-z0-9]*$
                              type: string
                            value:
                              description: Its value, which may be empty.
                              maxLength: 4096
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                            values:
                              description: 'In place of value: the flag is repeated
                                with each of these, in order.'
                              items:
                                description: ArgValue is one line of text, which reaches
                                  the component as it is written.
                                maxLength: 4096
                                pattern: ^[^\x00-\x1f\x7f]*$
                                type: string
                              maxItems: 64
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give either value or values
                            rule: (has(self.exist) && !self.exist) || has(self.value)
                              != has(self.values)
                        maxItems: 200
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      onremove:
                        description: What becomes of these flags and volumes when
                          their lines are deleted. The default is restore.
                        enum:
                        - restore
                        - keep
                        type: string
                      volumes:
                        description: Paths of the node that the component sees. Each
                          replaces the manifest's volume of that name.
                        items:
                          description: ComponentVolume mounts a path of the node in
                            a component.
                          properties:
                            hostpath:
                              description: A file or folder on the node. If there
                                is none, the container runtime makes a folder.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                              x-kubernetes-validations:
                              - message: a path may not contain ..
                                rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                            mountpath:
                              description: Where the component sees it. The default
                                is hostpath.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                              x-kubernetes-validations:
                              - message: a path may not contain ..
                                rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                            name:
                              description: The volume's name in the pod.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            readonly:
                              description: Whether the component may only read it.
                              type: boolean
                          required:
                          - hostpath
                          - name
                          type: object
                        maxItems: 50
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                  scheduler:
                    description: kube-scheduler.
                    properties:
                      args:
                        description: Flags. Each replaces the manifest's flag of that
                          name.
                        items:
                          description: ComponentArg is one flag.
                          properties:
                            exist:
                              description: With false the flag is taken out of the
                                manifest, and its values are ignored.
                              type: boolean
                            name:
                              description: The flag without its leading dashes, such
                                as audit-log-path.
                              maxLength: 100
                              pattern: ^[a-z0-9][-a-z0-9]*$
                              type: string
                            value:
                              description: Its value, which may be empty.
                              maxLength: 4096
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                            values:
                              description: 'In place of value: the flag is repeated
                                with each of these, in order.'
                              items:
                                description: ArgValue is one line of text, which reaches
                                  the component as it is written.
                                maxLength: 4096
                                pattern: ^[^\x00-\x1f\x7f]*$
                                type: string
                              maxItems: 64
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give either value or values
                            rule: (has(self.exist) && !self.exist) || has(self.value)
                              != has(self.values)
                        maxItems: 200
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      onremove:
                        description: What becomes of these flags and volumes when
                          their lines are deleted. The default is restore.
                        enum:
                        - restore
                        - keep
                        type: string
                      volumes:
                        description: Paths of the node that the component sees. Each
                          replaces the manifest's volume of that name.
                        items:
                          description: ComponentVolume mounts a path of the node in
                            a component.
                          properties:
                            hostpath:
                              description: A file or folder on the node. If there
                                is none, the container runtime makes a folder.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                              x-kubernetes-validations:
                              - message: a path may not contain ..
                                rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                            mountpath:
                              description: Where the component sees it. The default
                                is hostpath.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                              x-kubernetes-validations:
                              - message: a path may not contain ..
                                rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                            name:
                              description: The volume's name in the pod.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            readonly:
                              description: Whether the component may only read it.
                              type: boolean
                          required:
                          - hostpath
                          - name
                          type: object
                        maxItems: 50
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                type: object
              files:
                description: Files, directories and symbolic links.
                items:
                  description: |-
                    File is one path on the node. With no content at all, only its mode and owner are set. It keeps the mode,
                    owner, group, onchange and onremove that it leaves out from an entry of its type with a lower priority.
                  properties:
                    content:
                      description: The file's bytes, taken literally.
                      type: string
                    encoding:
                      description: How content is encoded, if it is not plain text.
                      enum:
                      - base64
                      - gzip+base64
                      type: string
                    exist:
                      description: With false the path is removed, and the other fields
                        but onchange and onremove are ignored.
                      type: boolean
                    from:
                      description: Where the content comes from, instead of content.
                      properties:
                        file:
                          description: A path from the root of the repository. Rendering
                            puts its bytes in content.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        secret:
                          description: A value of a Secret in the controller's namespace.
                            Unless mode says otherwise, the file gets "0600".
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        sha256:
                          description: The SHA-256 that the content must have.
                          pattern: ^[0-9a-f]{64}$
                          type: string
                        url:
                          description: 'An http:// or https:// address, with no user
                            or password, that each node downloads: at most 2 GiB.'
                          maxLength: 2048
                          pattern: ^https?://[^\x00-\x20\x7f/@]+(/[^\x00-\x20\x7f]*)?$
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: give one of file, url and secret
                        rule: '(has(self.file) ? 1 : 0) + (has(self.url) ? 1 : 0)
                          + (has(self.secret) ? 1 : 0) == 1'
                      - message: url needs sha256
                        rule: '!has(self.url) || has(self.sha256)'
                    group:
                      description: A group's name or number, with the same defaults
                        as owner.
                      maxLength: 32
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                      type: string
                    mode:
                      description: |-
                        An existing path keeps its mode; a new one gets "0644", or "0755" for a directory. A file that gains
                        a private key or a registry's password gets "0600".
                      maxLength: 5
                      pattern: ^0?[0-7]{3,4}$
                      type: string
                    onchange:
                      description: What else must happen when this path changes, or
                        is put back.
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
                    onremove:
                      description: With keep, the path stays as it is when this entry
                        is deleted. The default is restore.
                      enum:
                      - restore
                      - keep
                      type: string
                    owner:
                      description: A user's name or number. An existing path keeps
                        its owner; a new one belongs to root.
                      maxLength: 32
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                      type: string
                    path:
                      description: Where it is on the node.
                      maxLength: 1024
                      pattern: ^/[^\x00-\x1f\x7f]+$
                      type: string
                      x-kubernetes-validations:
                      - message: a path may not contain ..
                        rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                    target:
                      description: What a symlink points to.
                      maxLength: 1024
                      pattern: ^[^\x00-\x1f\x7f]+$
                      type: string
                    type:
                      description: The default is file.
                      enum:
                      - file
                      - directory
                      - symlink
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: give content or from, not both
                    rule: '!(has(self.content) && has(self.from))'
                  - message: encoding needs content
                    rule: '!has(self.encoding) || has(self.content)'
                  - message: only a file has content
                    rule: '!has(self.type) || self.type == ''file'' || !(has(self.content)
                      || has(self.from))'
                  - message: 'type: symlink and target go together'
                    rule: (has(self.exist) && !self.exist) || has(self.target) ==
                      (has(self.type) && self.type == 'symlink')
                  - message: a symlink has no mode
                    rule: '!(has(self.target) && has(self.mode))'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              kernelargs:
                description: |-
                  Arguments for the kernel's command line, one to an entry. Order and repeats are kept. A change
                  needs a reboot. Where GRUB can do so, it is tried for one boot; elsewhere a kernel that does not boot stays down.
                items:
                  description: |-
                    KernelArg is one argument, as name or name=value. It cannot hold what a boot loader would interpret:
                    spaces, quotes, "$", ";" and the like.
                  maxLength: 512
                  pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*(=[-A-Za-z0-9_.,:/=@+%^!]*)?$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              kernelmodules:
                description: Kernel modules to load, to forbid or to give options.
                  They are loaded before sysctls are set.
                items:
                  description: KernelModule is one loadable module.
                  properties:
                    autoload:
                      description: Load it now and at each boot. The default is false.
                      type: boolean
                    blacklist:
                      description: |-
                        Keep it from being loaded, by name too. If it is loaded it is unloaded, or if it is in use the
                        node reboots. The default is false.
                      type: boolean
                    name:
                      description: The module's name as lsmod prints it, not an alias.
                        "-" and "_" are the same.
                      maxLength: 55
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*$
                      type: string
                    options:
                      description: |-
                        Parameters as modprobe takes them, such as "nested=1 ept=0". If the module is loaded with
                        others, the node reboots.
                      maxLength: 1024
                      pattern: ^ *[A-Za-z0-9_][-A-Za-z0-9_.]*(=[-A-Za-z0-9_.,:/=@+%]*)?(
                        +[A-Za-z0-9_][-A-Za-z0-9_.]*(=[-A-Za-z0-9_.,:/=@+%]*)?)* *$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a blacklisted module cannot have autoload or options
                    rule: '!(has(self.blacklist) && self.blacklist && (has(self.options)
                      || (has(self.autoload) && self.autoload)))'
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              kubecerts:
                description: Renewal of the certificates that kubeadm made.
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
              nodeconfigselector:
                additionalProperties:
                  description: LabelValue is the value of a node label. It may be
                    empty.
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: Labels that a node must have, with exactly these values.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: each key must be a label name
                  rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
              ntp:
                description: Time servers and the time zone.
                properties:
                  servers:
                    description: The time servers of chrony or systemd-timesyncd,
                      in place of those that the host names.
                    items:
                      description: TimeServer is a host name or an IP address, with
                        no port.
                      maxLength: 253
                      pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)$
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  timezone:
                    description: An IANA time zone, such as Europe/Berlin or UTC.
                    maxLength: 64
                    pattern: ^[A-Za-z][-A-Za-z0-9_+]*(/[A-Za-z0-9][-A-Za-z0-9_+]*)*$
                    type: string
                type: object
              packages:
                description: |-
                  Packages, for apt or dnf. Their content is not covered by the commit's signature, and what
                  their scripts do cannot be undone.
                items:
                  description: Package is one package. An omitted field changes nothing.
                  properties:
                    adhoccmd:
                      description: Commands around its installation.
                      properties:
                        postinstall:
                          description: Runs after the package manager, before files
                            are written.
                          maxLength: 16384
                          type: string
                        postinstallmustsucceed:
                          description: Whether a failure of postinstall fails the
                            change. The default is true.
                          type: boolean
                        preinstall:
                          description: Runs before the package manager.
                          maxLength: 16384
                          type: string
                        preinstallmustsucceed:
                          description: Whether a failure of preinstall fails the change.
                            The default is true.
                          type: boolean
                      type: object
                    name:
                      description: 'The package''s own name: not a pattern, a group
                        or something that it provides.'
                      maxLength: 128
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.+]*[A-Za-z0-9_+])?$
                      type: string
                    onchange:
                      description: What else must happen when it is installed, changes
                        version or is removed.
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
                    onremove:
                      description: With keep, the package and its lock stay as they
                        are when this entry is deleted.
                      enum:
                      - restore
                      - keep
                      type: string
                    setlock:
                      description: 'Whether other upgrades must leave it alone: apt''s
                        hold, or dnf''s versionlock.'
                      type: boolean
                    state:
                      description: The default is present. With absent, version is
                        ignored.
                      enum:
                      - present
                      - absent
                      type: string
                    version:
                      description: |-
                        The version to upgrade or downgrade to. The epoch and the packager's revision may be left
                        out: "1.34.3" stands for 1.34.3-1.1 too. With none, any installed version will do.
                      maxLength: 128
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.+~^:]*[A-Za-z0-9_+~])?$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: an absent package cannot be locked
                    rule: '!(has(self.state) && self.state == ''absent'' && has(self.setlock)
                      && self.setlock)'
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              priority:
                description: |-
                  Where two objects set one setting, the higher priority wins. Two different values at one
                  priority are an error. The default is 0.
                format: int32
                type: integer
              repositories:
                description: Package repositories, for apt or dnf. They are in place
                  before packages are installed.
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
                maxItems: 50
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              runtimecfg:
                description: Container runtime settings, merged with those of ContainerdConfigs
                  by priority.
                properties:
                  cgroupdriver:
                    description: The cgroup driver of runc. It must agree with kubelet's
                      cgroupDriver.
                    enum:
                    - systemd
                    - cgroupfs
                    type: string
                  pauseimage:
                    description: The image of pod sandboxes.
                    maxLength: 512
                    pattern: ^[A-Za-z0-9\[][-A-Za-z0-9_.:/@\[\]]*$
                    type: string
                  registries:
                    description: Where to pull from. Entries with one name are tried
                      in order, before the registry itself.
                    items:
                      description: RuntimeRegistry is one endpoint of a registry.
                      properties:
                        capabilities:
                          description: What the endpoint may be used for. The default
                            is everything.
                          items:
                            description: Capability is something that an endpoint
                              may be used for.
                            enum:
                            - pull
                            - resolve
                            - push
                            type: string
                          maxItems: 3
                          type: array
                          x-kubernetes-list-type: atomic
                        host:
                          description: The endpoint's URL, with http:// or https://.
                          maxLength: 512
                          pattern: ^https?://([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$
                          type: string
                        license:
                          description: The value of the Authorization header, such
                            as "Basic dXNlcjp0b2tlbg==".
                          maxLength: 8192
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        name:
                          description: The registry as image names write it, such
                            as docker.io or 10.10.8.7:80; _default for all others.
                          maxLength: 260
                          pattern: ^(_default|([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?)$
                          type: string
                      required:
                      - host
                      - name
                      type: object
                    maxItems: 200
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    - host
                    x-kubernetes-list-type: map
                type: object
              selector:
                description: A label selector as for "kubectl -l", such as "pool in
                  (gpu,tpu),!spot".
                maxLength: 4096
                pattern: ^[-A-Za-z0-9_./=!<>(),\s]*$
                type: string
              swap:
                description: Whether the node swaps.
                properties:
                  enabled:
                    description: |-
                      With false, all swap is off, now and at each boot. With true, the swap that the host has set up
                      is on; none is made. Omitted, nothing changes.
                    type: boolean
                type: object
              sysctl:
                description: Kernel parameters, set live and again at each boot.
                properties:
                  param:
                    additionalProperties:
                      description: SysctlValue is one line of text.
                      maxLength: 1024
                      pattern: ^[^\x00-\x08\x0a-\x1f\x7f]*$
                      type: string
                    description: |-
                      Values by name, as for sysctl(8). In a dotted name, "/" stands for a dot inside a part:
                      net.ipv4.conf.eth0/103.rp_filter.
                    maxProperties: 500
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a sysctl name such as vm.max_map_count,
                        with no empty part and no ..
                      rule: self.all(k, k.matches('^[a-z][a-z0-9_]*([./][-A-Za-z0-9_:@+]+)+$'))
                type: object
              sysfs:
                description: Attributes under /sys, set live and again at each boot.
                properties:
                  param:
                    additionalProperties:
                      description: SysfsValue is one line of text. Of a choice that
                        reads "[always] madvise never", it is one word.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[^\x00-\x1f\x7f]*$
                      type: string
                    description: |-
                      Values by path, with or without /sys/ in front: kernel/mm/transparent_hugepage/enabled.
                      A "*" stands for any text inside one part of a path.
                    maxProperties: 200
                    type: object
                type: object
              systemdunits:
                description: systemd units.
                items:
                  description: SystemdUnit is the text and state of a unit. An omitted
                    field changes nothing.
                  properties:
                    active:
                      description: Whether it runs.
                      type: boolean
                    content:
                      description: The unit file, written to /etc/systemd/system.
                        A running unit restarts when its text changes.
                      minLength: 1
                      type: string
                    dropins:
                      description: Files for the unit's drop-in folder.
                      items:
                        description: DropIn is one file of a unit's drop-in folder.
                        properties:
                          content:
                            description: The file's text.
                            type: string
                          name:
                            description: The file's name. ".conf" is added if it lacks
                              it.
                            maxLength: 200
                            pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                            type: string
                        required:
                        - content
                        - name
                        type: object
                      maxItems: 50
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    enabled:
                      description: Whether it starts at boot.
                      type: boolean
                    masked:
                      description: Whether it is kept from starting at all.
                      type: boolean
                    name:
                      description: The unit's name.
                      maxLength: 200
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a masked unit cannot have content, be active or be enabled
                    rule: '!(has(self.masked) && self.masked && (has(self.content)
                      || (has(self.active) && self.active) || (has(self.enabled) &&
                      self.enabled)))'
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              users:
                description: Local users. They are made before the files that they
                  own.
                items:
                  description: User is one local account. A user who exists is changed
                    only in the fields that are given.
                  properties:
                    exist:
                      description: With false the account is deleted, and the other
                        fields are ignored.
                      type: boolean
                    group:
                      description: The primary group, made if it is missing. A new
                        user's default is a group of the same name.
                      maxLength: 32
                      pattern: ^[A-Za-z_][-A-Za-z0-9_.]*$
                      type: string
                    groups:
                      description: Groups to join, made if they are missing. Other
                        memberships stay.
                      items:
                        description: AccountName is the name of a user or group. It
                          is not a number.
                        maxLength: 32
                        pattern: ^[A-Za-z_][-A-Za-z0-9_.]*$
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                    home:
                      description: The home folder. It is never moved or deleted.
                      maxLength: 256
                      pattern: ^/[^\x00-\x20\x7f:]*$
                      type: string
                    shell:
                      description: The login shell. A new user with nologin or false,
                        and no sshkeys, is a system account with no home made.
                      maxLength: 256
                      pattern: ^/[^\x00-\x20\x7f:]*$
                      type: string
                    sshkeys:
                      description: Lines for ~/.ssh/authorized_keys. Other lines there
                        stay.
                      items:
                        description: SSHKey is one line of an authorized_keys file.
                        maxLength: 8192
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                    uid:
                      description: The user's number. By default the node picks one.
                      format: int32
                      minimum: 1
                      type: integer
                    username:
                      description: The user's name.
                      maxLength: 32
                      pattern: ^[A-Za-z_][-A-Za-z0-9_.]*$
                      type: string
                  required:
                  - username
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - username
                x-kubernetes-list-type: map
            type: object
          status:
            description: ConfigStatus says how far an object's settings have got.
            properties:
              conditions:
                description: Ready.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              ready:
                description: Whether every selected node has this object's settings.
                type: boolean
              selected:
                description: How many nodes the object selects.
                format: int32
                type: integer
              selectednodeconfigs:
                description: The first 100 selected nodes.
                items:
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              updated:
                description: How many of the selected nodes have its settings.
                format: int32
                type: integer
              updatednodeconfigs:
                description: The first 100 updated nodes.
                items:
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
