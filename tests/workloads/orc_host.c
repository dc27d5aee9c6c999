/*
 * The least host of ORC. For each line "OBJECT NAME..." it links that object file, and prints where
 * ORC says that those symbols are. LLVM's C interface is declared here, to need no headers.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *layer_creator(void *context, void *session, const char *triple);

void LLVMInitializeX86TargetInfo(void);
void LLVMInitializeX86Target(void);
void LLVMInitializeX86TargetMC(void);
void *LLVMOrcCreateLLJITBuilder(void);
void LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(void *builder, layer_creator *, void *context);
void *LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(void *session);
void *LLVMOrcCreateLLJIT(void **ret, void *builder);
void *LLVMOrcLLJITGetMainJITDylib(void *jit);
int LLVMCreateMemoryBufferWithContentsOfFile(const char *path, void **ret, char **ret_message);
void *LLVMOrcLLJITAddObjectFile(void *jit, void *dylib, void *buffer);
void *LLVMOrcLLJITLookup(void *jit, uint64_t *ret, const char *name);

static void *create_layer(void *context, void *session, const char *triple)
{
    return LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(session);
}

static void link_object(void *jit, char *line)
{
    uint64_t address;
    char *message;
    void *buffer;

    if (LLVMCreateMemoryBufferWithContentsOfFile(strsep(&line, " "), &buffer, &message) ||
        LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer))
        exit(1);
    while (line) {
        if (LLVMOrcLLJITLookup(jit, &address, strsep(&line, " ")))
            exit(1);
        printf("%lu ", address);
    }
    puts("");
}

int main(void)
{
    void *builder = LLVMOrcCreateLLJITBuilder(), *jit;
    char *line = NULL;
    size_t size;

    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_layer, NULL);
    if (LLVMOrcCreateLLJIT(&jit, builder))
        return 1;
    puts("ready");
    while (fflush(stdout) == 0 && getline(&line, &size, stdin) > 0) {
        *strchrnul(line, '\n') = '\0';
        link_object(jit, line);
    }
    return 0;
}
