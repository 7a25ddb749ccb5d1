---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gitsources.nodeseal.io
spec:
  group: nodeseal.io
  names:
    categories:
    - nodeseal
    kind: GitSource
    listKind: GitSourceList
    plural: gitsources
    shortNames:
    - gits
    singular: gitsource
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Verified')].status
      name: Verified
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='RolledOut')].status
      name: RolledOut
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Sync
      type: string
    - jsonPath: .status.conditions[?(@.type=='RolledOut')].message
      name: Rollout
      type: string
    - jsonPath: .spec.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .spec.path
      name: Path
      priority: 1
      type: string
    - jsonPath: .status.lastAppliedRevision
      name: Applied
      priority: 1
      type: string
    - jsonPath: .status.lastRolledOutRevision
      name: On-Nodes
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: GitSource polls a signed repository and applies one overlay of
          it.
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
            description: GitSourceSpec says where the configuration is, and whose
              signatures count.
            properties:
              commitStatus:
                description: Show on the forge how far each commit has got in this
                  cluster.
                properties:
                  apiURL:
                    description: The root of the forge's API, such as https://example.com/gitlab/api/v4.
                      The default follows from the repository's URL.
                    maxLength: 2048
                    pattern: ^https?://[^\s/@?#]+(/[^\s?#]*)?$
                    type: string
                  context:
                    description: The name of the status, which no other cluster may
                      use. The default is nodeseal/PATH@ID, with the start of the
                      UID of kube-system.
                    maxLength: 255
                    pattern: ^[^\x00-\x1f\x7f]+$
                    type: string
                  provider:
                    description: The kind of forge. It may be left out where the host's
                      name tells, as in github.com or gitlab.example.com.
                    enum:
                    - GitHub
                    - GitLab
                    - Gitea
                    type: string
                  secretRef:
                    description: An access token, under the key token, and a private
                      CA, if any, under ca.crt.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
              insecureHTTP:
                description: Lets credentials go to an http:// URL, for Git or for
                  commit statuses, where anyone on the way can read them. Loopback
                  needs no such leave.
                type: boolean
              interval:
                default: 30s
                description: How often to poll.
                maxLength: 20
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
                x-kubernetes-validations:
                - message: must be at least 100ms
                  rule: duration(self) >= duration('100ms')
              leave:
                description: Set by "nodeseal uninstall". Restore takes the source's
                  settings off the nodes, and Keep leaves them there. Nothing is polled
                  meanwhile.
                enum:
                - Keep
                - Restore
                type: string
              path:
                description: The overlay's folder in the repository. The default is
                  the root.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: a path may not contain ..
                  rule: '!(''/'' + self + ''/'').contains(''/../'')'
              ref:
                description: What to follow. The default is the remote's default branch.
                properties:
                  branch:
                    description: A branch to follow.
                    maxLength: 255
                    pattern: ^[^\x00-\x20\x7f~^:?*\[\\]+$
                    type: string
                  commit:
                    description: A commit to stay at, by its full hash.
                    pattern: ^[0-9a-f]{40}$
                    type: string
                  tag:
                    description: A tag to follow.
                    maxLength: 255
                    pattern: ^[^\x00-\x20\x7f~^:?*\[\\]+$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give only one of branch, tag and commit
                  rule: '[has(self.branch), has(self.tag), has(self.commit)].filter(x,
                    x).size() <= 1'
              secretRef:
                description: Credentials, under the keys username, password, bearerToken,
                  identity, known_hosts and ca.crt.
                properties:
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              suspend:
                description: Stop polling and applying. What is already applied goes
                  on rolling out.
                type: boolean
              url:
                description: 'The repository: https://, http://, ssh:// or user@host:path.
                  Credentials go in secretRef.'
                maxLength: 2048
                pattern: ^(https?://[^\s/@]+(/\S*)?|ssh://([^\s/@:]+@)?[^\s/@]+/\S+|[^\s/@:]+@[^\s/@:]+:\S+)$
                type: string
              verify:
                description: Which commits count.
                properties:
                  keysPath:
                    description: A folder of the repository whose keys replace the
                      Secret's, so that keys rotate by pull request.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: a path may not contain ..
                      rule: '!(''/'' + self + ''/'').contains(''/../'')'
                  mode:
                    default: History
                    description: History checks every new commit, Head only the tip,
                      Tag the tag, and None nothing.
                    enum:
                    - History
                    - Head
                    - Tag
                    - None
                    type: string
                  secretRef:
                    description: The public keys of those who may sign.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  since:
                    description: A commit to trust, with its ancestors, when this
                      field or ref has just been set or changed.
                    pattern: ^[0-9a-f]{40}$
                    type: string
                  threshold:
                    description: How many different people must sign what is deployed.
                      The default is 1.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: secretRef is required unless mode is None
                  rule: has(self.secretRef) || (has(self.mode) && self.mode == 'None')
                - message: a tag has one signature, so mode Tag needs threshold 1
                  rule: '!has(self.mode) || self.mode != ''Tag'' || !has(self.threshold)
                    || self.threshold == 1'
              webhook:
                description: Poll at once when the forge calls /hooks/<name>.
                properties:
                  secretRef:
                    description: The secret that the forge was given, under the key
                      webhookSecret.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
            required:
            - url
            - verify
            type: object
            x-kubernetes-validations:
            - message: verify.mode Tag needs ref.tag
              rule: '!has(self.verify.mode) || self.verify.mode != ''Tag'' || (has(self.ref)
                && has(self.ref.tag))'
          status:
            default:
              observedGeneration: -1
            description: GitSourceStatus says how far commits have got. A revision
              reads "main@sha1:<commit>".
            properties:
              anchoredBy:
                description: The ref and verify.since under which the anchor was found.
                  When the spec differs, since is the anchor.
                type: string
              appliedDigest:
                description: The digest of those objects. Nodes get nothing new while
                  the cluster's objects differ from it.
                type: string
              baseline:
                description: Where judging by today's rules began. What that commit
                  or its ancestors held may come back in a revert, even if it is refused
                  now.
                properties:
                  path:
                    description: The overlay, as in spec.path.
                    type: string
                  revision:
                    description: The commit.
                    type: string
                required:
                - revision
                type: object
              commitStatus:
                description: What the forge has been told, and has yet to be told.
                properties:
                  commits:
                    description: The commits whose status may still change or has
                      yet to be sent, oldest first.
                    items:
                      description: CommitReport is the status of one commit.
                      properties:
                        commit:
                          description: Its full hash.
                          type: string
                        count:
                          description: How many statuses have been sent for it.
                          format: int32
                          type: integer
                        description:
                          description: The node counts, or the cause.
                          type: string
                        digest:
                          description: The digest of its objects, if they were applied.
                          type: string
                        pipeline:
                          description: On GitLab, the pipeline that holds its running
                            status.
                          format: int64
                          type: integer
                        sent:
                          description: The state that was last sent.
                          enum:
                          - Pending
                          - Success
                          - Failure
                          - Superseded
                          type: string
                        sentDescription:
                          description: The description that was last sent.
                          type: string
                        state:
                          description: How it stands.
                          enum:
                          - Pending
                          - Success
                          - Failure
                          - Superseded
                          type: string
                      required:
                      - commit
                      - description
                      - state
                      type: object
                    maxItems: 50
                    type: array
                    x-kubernetes-list-type: atomic
                  context:
                    description: The name of the status.
                    type: string
                  repository:
                    description: The repository's address in the forge's API.
                    type: string
                required:
                - context
                - repository
                type: object
              conditions:
                description: Verified, Ready and RolledOut; Stalled while only a person
                  can help; KeysExpiring; Reported; RollbackUnavailable.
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
              lastAppliedRevision:
                description: The commit whose objects are in the cluster.
                type: string
              lastHandledReconcileAt:
                description: The value of reconcile.fluxcd.io/requestedAt that was
                  last acted on.
                type: string
              lastRolledOutRevision:
                description: The commit that is on every node not passed over.
                type: string
              lastVerifiedRevision:
                description: 'The anchor: every later commit must descend from it.'
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              refused:
                description: The commits that the last verdict or render turned away.
                items:
                  description: RefusedCommit is a commit that was not applied.
                  properties:
                    commit:
                      description: Its full hash.
                      type: string
                    message:
                      description: The cause.
                      type: string
                    reason:
                      description: The kind of refusal, as in the condition Ready.
                      type: string
                  required:
                  - commit
                  - message
                  - reason
                  type: object
                maxItems: 3
                type: array
                x-kubernetes-list-type: atomic
              rollback:
                description: The rollback that is in force.
                properties:
                  from:
                    description: The set that they were taken off, or a later one
                      that gives every node the same. Its revision may be unknown.
                    properties:
                      digest:
                        description: The digest that the kept copy must have.
                        type: string
                      revision:
                        description: The commit that first rendered it.
                        type: string
                    required:
                    - digest
                    - revision
                    type: object
                  observedDigest:
                    description: The status.appliedDigest for which the settings left
                      were worked out.
                    type: string
                  request:
                    description: The value of the annotation nodeseal.io/rollback
                      that asked for it.
                    type: string
                  settingsLeft:
                    description: |-
                      The first 100 of the settings that were taken back, and that Git has not changed since.
                      The rollback ends when there are none.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  settingsLeftCount:
                    description: How many such settings there are.
                    format: int32
                    type: integer
                  to:
                    description: The set that the nodes have in place of the applied
                      one.
                    properties:
                      digest:
                        description: The digest that the kept copy must have.
                        type: string
                      revision:
                        description: The commit that first rendered it.
                        type: string
                    required:
                    - digest
                    - revision
                    type: object
                required:
                - from
                - request
                - to
                type: object
              rolledOutSets:
                description: The last set of objects that finished rolling out, and
                  then those that a rollback may go to.
                items:
                  description: KeptSet is a set of objects kept in the cluster, for
                    joining nodes and for rollback.
                  properties:
                    digest:
                      description: The digest that the kept copy must have.
                      type: string
                    revision:
                      description: The commit that first rendered it.
                      type: string
                  required:
                  - digest
                  - revision
                  type: object
                maxItems: 3
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name is used as a label, so it may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
