#!/bin/bash
# Without mount namespaces, a makefile's own path to the new kernel's headers leads nowhere. This points it at the copy.
top=${0%/modcheck/make}
arguments=()
for word; do
    [[ $word =~ ^(-C|--directory=|[A-Za-z_]+=)?(/usr)?(/lib/modules/.*)$ ]] && word=${BASH_REMATCH[1]}$top${BASH_REMATCH[3]}
    arguments+=("$word")
done
# make calls itself by the name that it was started under.
exec -a "$0" "$(PATH=${PATH#*:} command -v make)" "${arguments[@]}"
