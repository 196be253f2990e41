format: 1
source: {git: ../branch.git}
vendor: copy
path: third_party/branch
pin: {commit: abcdefabcdefabcdefabcdefabcdefabcdefabcd}
policy: {branch: develop}
include: ["include/**"]
