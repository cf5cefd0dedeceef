// Types for the constants that template.yaml declares ahead of an edge function, and for CloudFront's request.
declare const SECRET: string;
declare const PREVIOUS_SECRET: string;
declare const PUBLIC_PLAYBACK: boolean;

type EdgeHeaders = Record<string, { value: string }>;
type ViewerRequest = { method: string; uri: string; headers: EdgeHeaders };
