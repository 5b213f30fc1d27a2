import type { RoutesView } from '../../../admin';
import { CONFIG_ADVICE, configLines, underPrefixAdvice } from '../../../admin/words';
import { UserText } from '../parts/basics';
import { TextBlock } from '../parts/text-block';

export function ConfigToKeep({ view: { config, underPrefixes } }: { readonly view: RoutesView }) {
  return (
    <>
      <div className="padded stack tight">
        {config && <p>{CONFIG_ADVICE}</p>}
        {underPrefixes.map((type) => (
          <p key={type}>
            <UserText text={underPrefixAdvice(type)} most={400} />
          </p>
        ))}
        {!config && underPrefixes.length === 0 && (
          <p>The deployed config says this already, so there is nothing to keep.</p>
        )}
      </div>
      {config && <TextBlock text={configLines(config).join('\n')} label="the config" asItIs />}
    </>
  );
}
